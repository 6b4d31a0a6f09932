use super::{KEY, PROXY};
use crate::support::Program;

const MODEL: &str = "llm.model = 'main/m'\nproviders.main = { api = 'openai', base_url = 'http://127.0.0.1:1/v1' }\n";

/// The exit code, and all that it prints.
async fn check(config: &str) -> (Option<i32>, String) {
    let ended = Program::with_config(config).run(&["check"], "").await;
    let printed = ended.stdout + &ended.stderr;
    assert!(!printed.contains("do-not-log"), "{printed}");
    (ended.code, printed)
}

#[tokio::test]
async fn a_proxy_needs_no_channel_and_is_on_loopback_with_its_keys_hidden() {
    let (code, printed) = check(&format!(
        "{MODEL}proxy.keys = [{{ id = 'app', key = '{KEY}' }}]"
    ))
    .await;
    assert_eq!(code, Some(0));
    for line in [
        r#"listen = "127.0.0.1:8082""#,
        r#"key = "[redacted]""#,
        "The config is valid.\n",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    assert!(!printed.contains("proxy.keys.budget"), "{printed}");
    assert!(!check(MODEL).await.1.contains("[proxy]"));
}

#[tokio::test]
async fn each_mistake_is_reported_once_under_its_key() {
    let app = format!("id = 'app', key = '{KEY}'");
    for (settings, message) in [
        (String::new(), "proxy.keys: needs at least one key"),
        (
            "keys = [{ id = 'a', key = '15-do-not-log!!' }]".into(),
            "proxy.keys[0].key: must have at least 16",
        ),
        (
            "keys = [{ id = 'a', key = 'a key with do-not-log' }]".into(),
            "proxy.keys[0].key: must be printable",
        ),
        ("keys = [{ id = 'a', key = '${UNSET}' }]".into(), "UNSET"),
        ("keys = [{ id = 'a' }]".into(), "proxy.keys[0].key: "),
        (format!("keys = ['{KEY}']"), "proxy.keys[0]: "),
        (
            format!("keys = [{{ id = 'a\"b', key = '{KEY}' }}]"),
            "proxy.keys[0].id: expected 1 to 64",
        ),
        (
            format!("keys = [{{ {app} }}, {{ id = 'app', key = '{KEY}2' }}]"),
            "proxy.keys[1].id: another key",
        ),
        (
            format!("keys = [{{ {app} }}, {{ id = 'b', key = '{KEY}' }}]"),
            "proxy.keys[1].key: another id",
        ),
        (
            format!("keys = [{{ {app}, budget.tokens = 1 }}]"),
            "proxy.keys[0].budget.tokens: ",
        ),
        (
            format!("keys = [{{ {app}, budget.dollars_per_day = 1 }}]"),
            "proxy.keys[0].budget.dollars_per_day",
        ),
        (
            format!("keys = [{{ {app} }}]\nlisten = '8082'"),
            "proxy.listen: expected a host",
        ),
        (
            format!("keys = [{{ {app} }}]\nlisten = '0.0.0.0:8080'"),
            "proxy.listen: `server.listen` has this port",
        ),
        (
            format!("keys = [{{ {app} }}]\nmax_total_body_bytes = 9"),
            "proxy.max_total_body_bytes: must be",
        ),
    ] {
        let (code, printed) = check(&format!("{MODEL}[proxy]\n{settings}")).await;
        assert_eq!(code, Some(2), "{printed}");
        let errors: Vec<_> = printed
            .lines()
            .filter(|line| line.starts_with("error"))
            .collect();
        assert!(
            matches!(errors[..], [only] if only.contains(message)),
            "{message}: {printed}"
        );
    }
}

#[tokio::test]
async fn a_proxy_with_nothing_to_reach_is_a_mistake() {
    for providers in [
        "",
        "providers.own = { api = 'agent', base_url = 'http://127.0.0.1:1' }\n",
    ] {
        let (code, printed) = check(&format!("{providers}{PROXY}")).await;
        assert_eq!(code, Some(2), "{printed}");
        assert!(
            printed.contains("proxy: needs a model, and a provider"),
            "{printed}"
        );
    }
}

#[tokio::test]
async fn check_says_which_fallbacks_are_skipped() {
    let config = format!(
        "{MODEL}llm.fallbacks = ['claude/c', 'own/o']
        providers.claude = {{ api = 'anthropic', base_url = 'http://127.0.0.1:1' }}
        providers.own = {{ api = 'agent', base_url = 'http://127.0.0.1:1' }}\n"
    );
    let (code, printed) = check(&format!("{config}{PROXY}")).await;
    assert_eq!(code, Some(0), "{printed}");
    for warning in [
        "llm.fallbacks[0]: the proxy skips `claude/c` on /v1/chat/completions and /v1/responses",
        "llm.fallbacks[1]: the proxy skips `own/o` on every route",
        "with 2 warnings",
    ] {
        assert!(printed.contains(warning), "{printed}");
    }
    assert!(!check(&config).await.1.contains("skips"));

    let one_dialect = "llm.fallbacks = ['other/o']
        providers.other = { api = 'responses', base_url = 'http://127.0.0.1:1' }\n";
    let (_, printed) = check(&format!("{MODEL}{one_dialect}{PROXY}")).await;
    assert!(printed.contains("The config is valid.\n"), "{printed}");
}

#[tokio::test]
async fn check_warns_of_a_proxy_that_other_machines_can_reach() {
    let (_, printed) = check(&format!("{MODEL}{}", PROXY.replace("127.0.0.1", "0.0.0.0"))).await;
    assert!(
        printed.contains("proxy.listen: other machines can reach"),
        "{printed}"
    );
}
