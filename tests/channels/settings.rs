//! Settings that cannot work are refused at once, and in the same way on every platform.

use tower_reply::{
    channel::{
        discord::Discord, line::Line, slack::Slack, sms::Sms, telegram::Telegram,
        whatsapp::WhatsApp,
    },
    gateway::{Gateway, Loader},
    llm::OpenAi,
    transport::InvalidSetting,
};

use crate::support::{FakeHttp, Reply};

fn http() -> FakeHttp {
    FakeHttp::new(|_| Reply::Hang)
}

fn faults_of(url: &str) -> Result<[Option<InvalidSetting>; 6], InvalidSetting> {
    Ok([
        Discord::new(http(), "t")?.with_base_url(url).err(),
        Line::new(http(), "t")?.with_base_url(url).err(),
        Slack::new(http(), "t")?.with_base_url(url).err(),
        Sms::new(http(), "AC1", "t")?.with_base_url(url).err(),
        Telegram::new(http(), "t")?.with_base_url(url).err(),
        WhatsApp::new(http(), "1", "t")?.with_base_url(url).err(),
    ])
}

#[test]
fn a_bad_base_url_gets_the_error_that_a_provider_gives() {
    for url in [
        "127.0.0.1:1",
        "http://:1",
        "http://127.0.0.1:99999",
        "http://me:hunter2@127.0.0.1:1",
    ] {
        let expected = OpenAi::new(http()).with_base_url(url).unwrap_err();
        assert!(expected.to_string().starts_with("`base_url` "));
        assert_eq!(
            faults_of(url).unwrap(),
            [(); 6].map(|()| Some(expected.clone()))
        );
    }
    for fault in faults_of("http://127.0.0.1:1?a=b").unwrap() {
        assert_eq!(
            fault.unwrap().to_string(),
            "`base_url` must not have a query"
        );
    }
}

#[tokio::test]
async fn the_notice_of_a_shortened_sms_must_fit_in_one_message() {
    let gateway = |letters| {
        let config = format!(
            "store.url = 'memory'\n\
             [channels.sms]\naccount_sid = 'AC1'\nauth_token = 't'\nshortened_notice = '{}'\n\
             public_url = 'http://127.0.0.1:2/sms'\nbase_url = 'http://127.0.0.1:1'",
            "a".repeat(letters)
        );
        let config = Loader::new().with_environment(|_| None).parse_toml(&config);
        config.and_then(|config| Gateway::builder(config).with_http(http()).build())
    };
    gateway(160).unwrap();
    let error = gateway(161).unwrap_err().to_string();
    assert!(error.contains("must fit in one message"), "{error}");
}
