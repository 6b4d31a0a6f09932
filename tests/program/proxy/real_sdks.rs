//! The official Python packages, through the proxy, against a real model.

use std::{env, time::Duration};

use tokio::{process::Command, time::timeout};

use super::{KEY, PROXY, Proxy};

/// Each case of `sdks.py`, how often it meets a wrong key, and whether a model answers.
const CASES: [(&str, usize, bool); 10] = [
    ("chat", 1, true),
    ("chat_streamed", 1, true),
    ("chat_streamed_without_usage", 1, true),
    ("responses", 1, true),
    ("responses_streamed", 1, true),
    ("messages", 1, true),
    ("messages_streamed", 1, true),
    ("models", 0, false),
    ("bad_requests", 2, false),
    ("strangers", 0, false),
];

#[tokio::test]
#[ignore = "needs a llama.cpp server, and `openai` and `anthropic`; set TOWER_REPLY_LLAMA_URL and TOWER_REPLY_SDK_PYTHON"]
async fn the_official_packages_reach_a_real_model_past_a_wrong_first_key() {
    let [url, python] = ["TOWER_REPLY_LLAMA_URL", "TOWER_REPLY_SDK_PYTHON"]
        .map(|name| env::var(name).unwrap_or_else(|_| panic!("set {name}")));
    let profiles =
        "[{ id = 'wrong', api_key = 'wrong-key' }, { id = 'right', api_key = 'test-key' }]";
    let config = format!(
        "llm = {{ model = 'gpt/smollm2', preferred_profile = 'wrong', aliases.small = 'claude/smollm2' }}
        providers.gpt = {{ api = 'openai', base_url = '{url}/v1', profiles = {profiles} }}
        providers.claude = {{ api = 'anthropic', base_url = '{url}', profiles = {profiles} }}
        {PROXY}"
    );
    for (case, wrong_keys, is_answered) in CASES {
        // A new gateway does not know yet that the key is wrong.
        let mut proxy = Proxy::start(&config).await;
        let mut script = Command::new(&python);
        script.args(["-c", include_str!("sdks.py"), &proxy.url, KEY, case]);
        let ended = script.env_clear().kill_on_drop(true).output();
        let ended = timeout(Duration::from_secs(300), ended).await;
        let ended = ended.unwrap().unwrap();
        let stderr = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.success(), "{case}: {stderr}");

        if is_answered {
            proxy
                .wait_for_metric(r#"tokens_total{direction="output"}"#, 1)
                .await;
        }
        proxy.gateway.stop().await;
        let log = proxy.gateway.log();
        let refusals = log.matches(r#"profile="wrong" class=auth"#).count();
        assert_eq!(refusals, wrong_keys, "{case}");
    }
}
