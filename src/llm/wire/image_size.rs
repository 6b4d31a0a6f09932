//! Reads an image's size in pixels from its header.

/// The longer side of a PNG, GIF, JPEG or WebP image.
pub(super) fn longer_side(data: &[u8]) -> Option<u32> {
    let big = |at, len| Some(number(data.get(at..at + len)?.iter()));
    let little = |at, len| Some(number(data.get(at..at + len)?.iter().rev()));
    let (width, height) = match crate::message::Attachment::image_type(data)? {
        "image/png" if data.get(12..16)? == b"IHDR" => (big(16, 4)?, big(20, 4)?),
        "image/gif" => (little(6, 2)?, little(8, 2)?),
        "image/jpeg" => {
            let frame = jpeg_frame(data)?;
            (big(frame + 7, 2)?, big(frame + 5, 2)?)
        }
        "image/webp" => match data.get(12..16)? {
            b"VP8 " => (little(26, 2)? & 0x3fff, little(28, 2)? & 0x3fff),
            b"VP8L" => {
                let bits = little(21, 4)?;
                ((bits & 0x3fff) + 1, ((bits >> 14) & 0x3fff) + 1)
            }
            b"VP8X" => (little(24, 3)? + 1, little(27, 3)? + 1),
            _ => return None,
        },
        _ => return None,
    };
    Some(width.max(height))
}

fn number<'a>(most_significant_first: impl Iterator<Item = &'a u8>) -> u32 {
    most_significant_first.fold(0, |number, &byte| (number << 8) | u32::from(byte))
}

/// Where the segment with a JPEG's size starts.
fn jpeg_frame(data: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        match *data.get(at..at + 4)? {
            [0xff, 0xff, ..] => at += 1,
            [
                0xff,
                0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf,
                ..,
            ] => return Some(at),
            [0xff, _, high, low] => at += 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_its_size_and_a_cut_header_gives_none() {
        // Each is 9,000 (0x2328) pixels wide and 2 high.
        let headers: [&[u8]; 6] = [
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x23\x28\0\0\0\x02",
            b"GIF89a\x28\x23\x02\0",
            b"\xff\xd8\xff\xe0\0\x04ab\xff\xff\xc2\0\x11\x08\0\x02\x23\x28",
            b"RIFF....WEBPVP8 .......\x9d\x01\x2a\x28\x23\x02\0",
            b"RIFF....WEBPVP8L....\x2f\x27\x63\0\0",
            b"RIFF....WEBPVP8X........\x27\x23\0\x01\0\0",
        ];
        for header in headers {
            assert_eq!(longer_side(header), Some(9000), "{header:?}");
            for len in 0..header.len() {
                assert_eq!(longer_side(&header[..len]), None);
            }
        }
    }
}
