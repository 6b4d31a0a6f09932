use bytes::Bytes;

/// The content type and the bytes of a `multipart/form-data` body: the text `fields`, and then
/// `data` as the field `file_field`. The names of the fields are not escaped.
pub fn multipart(
    fields: &[(&str, impl AsRef<str>)],
    file_field: &str,
    file_name: &str,
    media_type: &str,
    data: &[u8],
) -> (String, Bytes) {
    let boundary = format!("{:032x}", fastrand::u128(..));
    let part = |name| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
    let mut head = String::new();
    for (name, value) in fields {
        head += &format!("{}\r\n\r\n{}\r\n", part(*name), value.as_ref());
    }
    let harmless = |text: &str| text.replace(|c: char| c.is_control() || "\"\\".contains(c), "_");
    let (file_name, media_type) = (harmless(file_name), harmless(media_type));
    head += &part(file_field);
    head += &format!("; filename=\"{file_name}\"\r\nContent-Type: {media_type}\r\n\r\n");
    let tail = format!("\r\n--{boundary}--\r\n");
    let body = [head.as_bytes(), data, tail.as_bytes()].concat();
    let content_type = format!("multipart/form-data; boundary={boundary}");
    (content_type, body.into())
}
