use tower_reply::channel::signature::SigningKey;

/// Test case 2 of RFC 4231.
const SIGNATURE: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
const PARTS: [&[u8]; 2] = [b"what do ya want ", b"for nothing?"];

#[test]
fn only_the_whole_signature_of_the_whole_text_passes() {
    let key = SigningKey::new("secret", "Jefe").unwrap();
    let signature = hex::decode(SIGNATURE).unwrap();
    assert!(key.signed_sha256(&PARTS, &signature));
    assert!(!key.signed_sha256(&PARTS[..1], &signature));
    assert!(!key.signed_sha256(&PARTS, &signature[..31]));
    assert!(!key.signed_sha256(&PARTS, &[]));
}

#[test]
fn a_blank_secret_is_refused() {
    let error = SigningKey::new("app_secret", " \n").unwrap_err();
    assert_eq!(error.to_string(), "`app_secret` must not be empty");
}
