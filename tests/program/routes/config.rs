//! What `check` makes of `[[routes]]`.

use serde_json::json;
use tower::service_fn;
use tower_reply::{
    BoxError,
    gateway::{Gateway, GatewayBuilder, Loader},
    message::Tool,
    tools::{ToolContext, ToolHandler},
};

use crate::support::Program;

const MODEL: &str = "llm = { model = 'main/m', aliases.quick = 'main/small' }\n\
                     providers.main = { api = 'openai', base_url = 'http://127.0.0.1:1' }\n";
const REST: &str = "
    [channels]
    telegram = { name = 'work', bot_token = '1:x' }
    discord.bot_token = 'OTk.x.y'
    slack = { bot_token = 'xoxb-1', app_token = 'xapp-1' }
    line = { access_token = 'a', channel_secret = 'b' }
    whatsapp = { access_token = 'a', app_secret = 'b', verify_token = 'c', phone_number_id = '1' }
    sms = { account_sid = 'AC00000000000000000000000000000000', auth_token = 'a', public_url = 'https://bot.example/sms' }
    [tools]
    chat = ['react']
    mcp.hotel = { command = ['hotel'], allow = ['rooms', 'search'], confirm = ['book'] }
    mcp.crm = { command = ['crm'], allow = ['search'], confirm = ['*'] }
";

fn loader() -> Loader {
    Loader::new().with_environment(|name| match name {
        "SHOP_TOKEN" => Some("s3cret-s3cret".into()),
        "OPENAI_API_KEY" | "ANTHROPIC_API_KEY" => Some("a-key-for-tests".into()),
        _ => None,
    })
}

/// What `check` would print, or its mistakes.
fn check_with(
    loader: Loader,
    text: &str,
    add: impl Fn(GatewayBuilder) -> GatewayBuilder,
) -> Result<String, Vec<String>> {
    let folder = Program::new().with_file("c.toml", text);
    let printed = loader.load_and_build(Some(&folder.path("c.toml")), |config| {
        add(Gateway::builder(config.clone()).with_http(axum::Router::<()>::new())).build()?;
        config.to_toml()
    });
    let without_file = |line: &str| line.split_once("c.toml: ").unwrap().1.to_owned();
    printed.map_err(|error| error.to_string().lines().map(without_file).collect())
}

fn config(routes: &str) -> String {
    format!("routes = [{routes}]\n{MODEL}{REST}")
}

fn check(text: &str) -> Result<String, Vec<String>> {
    check_with(loader(), text, |builder| builder)
}

fn table(printed: &str) -> toml::Table {
    printed.parse().unwrap()
}

#[test]
fn each_mistake_is_reported_once_at_its_key() {
    let first = "{ channel = 'telegram', chat = 5, model = 'quick' }";
    for (keys, expected) in [
        ("model = 'quick'", ".channel: this key is required"),
        (
            "channel = 'telgram', tools = []",
            ".channel: there is no such channel; did you mean `telegram`?",
        ),
        (
            "channel = 'telegram/wrok', tools = []",
            ".channel: [channels] has no such channel; did you mean `telegram/work`?",
        ),
        ("channel = 'telegram'", ": this route changes nothing"),
        (
            "channel = 'telegram', modle = 'quick'",
            ".modle: unknown key; did you mean `model`?",
        ),
        (
            "channel = 'telegram', thread = 1, tools = []",
            ".thread: a thread needs the `chat`",
        ),
        (
            "channel = 'Telegram', chat = ' 5', tools = []",
            ".chat: an earlier route is for the same place",
        ),
        (
            "channel = 'telegram', chat = '', tools = []",
            ".chat: must be one chat's id",
        ),
        (
            "channel = 'telegram', chat = 5, thread = '*', tools = []",
            ".thread: must be one thread's id",
        ),
        (
            "channel = 'telegram', chat = '@inn', thread = 1, tools = []",
            ".chat: Telegram's id",
        ),
        (
            "channel = 'slack', chat = 'C1', thread = 1712.0001, tools = []",
            ".thread: expected text",
        ),
        (
            "channel = 'slack', chat = '#general', tools = []",
            ".chat: Slack's id",
        ),
        (
            "channel = 'slack', chat = 'U012AB3CDE', tools = []",
            ".chat: Slack's id",
        ),
        (
            "channel = 'discord', chat = 'general', tools = []",
            ".chat: Discord's id",
        ),
        (
            "channel = 'telegram', chat = 5, thread = 'billing', tools = []",
            ".thread: Telegram's id",
        ),
        (
            "channel = 'telegram', chat = 5, thread = 1, tools = []",
            ".thread: Telegram's General topic",
        ),
        (
            "channel = 'slack', chat = 'C1', thread = 'p1712345678000100', tools = []",
            ".thread: Slack's id",
        ),
        (
            "channel = 'slack', chat = 'C1', thread = '1712345678.0001', tools = []",
            ".thread: Slack's id",
        ),
        (
            "channel = 'discord', chat = 123, tools = []",
            ".chat: Discord's id",
        ),
        (
            "channel = 'discord', chat = 123456789012345678, thread = 'help', tools = []",
            ".thread: Discord's id",
        ),
        (
            "channel = 'line', chat = '@inn', tools = []",
            ".chat: LINE's id",
        ),
        (
            "channel = 'line', chat = 'U1', thread = 1, tools = []",
            ".thread: this channel has no threads",
        ),
        (
            "channel = 'whatsapp', chat = '081 234 5678', tools = []",
            ".chat: write a number with its country code",
        ),
        (
            "channel = 'sms', chat = +15551234567, tools = []",
            ".chat: write a number in quotes",
        ),
        (
            "channel = 'sms', chat = 12345, thread = 1, tools = []",
            ".thread: this channel has no threads",
        ),
        (
            "channel = 'terminal', chat = 1, tools = []",
            ".chat: the terminal has one chat",
        ),
        (
            "channel = 'sms', model = 'quik'",
            ".model: the value is neither `provider/model` nor one of `llm.aliases`; did you mean `quick`?",
        ),
        (
            "channel = 'sms', model = 'mian/m'",
            ".model: there is no provider `mian` under [providers]; did you mean `main`?",
        ),
        (
            "channel = 'sms', model = '${SHOP_TOKEN}'",
            ".model: the value is neither",
        ),
        (
            "channel = 'sms', system_prompt = '${file:gone.md}'",
            ".system_prompt: the file ",
        ),
        (
            "channel = 'sms', tools = ['react', 'poll']",
            ".tools[1]: [tools] has no such tool",
        ),
        (
            "channel = 'sms', tools = ['hotel.refund']",
            ".tools[0]: [tools] has no such tool",
        ),
        (
            "channel = 'sms', tools = ['bok']",
            ".tools[0]: [tools] has no such tool (write one under a server's \"*\" as `crm.NAME`); did you mean `book`?",
        ),
        (
            "channel = 'sms', tools = 'search'",
            ".tools[0]: this name is not clear; write `crm.search` or `hotel.search`",
        ),
    ] {
        let mistakes = check(&config(&format!("{first}, {{ {keys} }}"))).expect_err(keys);
        let is_it = mistakes[0].starts_with(&format!("routes[1]{expected}"));
        assert!(is_it && mistakes.len() == 1, "{keys}: {mistakes:#?}");
        assert!(!mistakes[0].contains("s3cret"));
    }
}

#[test]
fn the_mistakes_of_several_routes_keep_their_numbers() {
    let routes = "{ channel = 'sms' }, { channel = 'fax', tools = [] }, { channel = 'sms', tools = ['bok'] }";
    let mistakes = check(&config(routes)).unwrap_err();
    let keys = Vec::from_iter(mistakes.iter().map(|it| it.split_once(": ").unwrap().0));
    assert_eq!(
        keys,
        ["routes[0]", "routes[1].channel", "routes[2].tools[0]"]
    );
}

#[test]
fn ids_are_taken_as_people_write_them() {
    for (channel, written, id) in [
        ("telegram", "-100456", "-100456"),
        ("discord", "1234567890123456789", "1234567890123456789"),
        ("whatsapp", "'+66 81-234 5678'", "66812345678"),
        ("whatsapp", "'+44 (0)20 7946 0000'", "442079460000"),
        ("whatsapp", "+66812345678", "66812345678"),
        ("whatsapp", "'TH.123'", "TH.123"),
        ("sms", "'+1 (555) 123-4567'", "+15551234567"),
        ("sms", "12345", "12345"),
    ] {
        let route = format!("{{ channel = '{channel}', chat = {written}, tools = [] }}");
        let printed = table(&check(&config(&route)).unwrap());
        assert_eq!(printed["routes"][0]["chat"].as_str(), Some(id));
    }
}

#[test]
fn a_threads_id_is_kept_as_its_messages_have_it() {
    for (channel, chat, written, id) in [
        ("telegram", "5", "07", "7"),
        ("telegram", "5", "direct-1", "direct-1"),
        ("slack", "C1", "1712345678.000100", "1712345678.000100"),
    ] {
        let place = format!("channel = '{channel}', chat = '{chat}', thread = '{written}'");
        let printed = table(&check(&config(&format!("{{ {place}, tools = [] }}"))).unwrap());
        assert_eq!(printed["routes"][0]["thread"].as_str(), Some(id));
    }
}

#[test]
fn printed_routes_read_back_the_same_and_hide_secrets() {
    let routes = "{ channel = 'telegram/work', chat = 5, thread = 7, model = 'quick', tools = [] }, \
                  { channel = 'terminal', systemPrompt = 'Pay $${sum} with ${SHOP_TOKEN}' }, \
                  { channel = 'sms', system_prompt = '', tools = ['hotel', 'crm.find', 'crm.*', '*'] }";
    let printed = check(&config(routes)).unwrap();
    assert!(
        !printed.contains("s3cret") && printed.contains("Pay $${sum} with "),
        "{printed}"
    );
    let routes = toml::Table::from_iter([("routes".into(), table(&printed)["routes"].clone())]);
    let again = check(&format!(
        "{MODEL}{REST}{}",
        toml::to_string(&routes).unwrap()
    ))
    .unwrap();
    assert_eq!(again, printed);
    assert!(!table(&check(MODEL).unwrap()).contains_key("routes"));
}

#[test]
fn without_the_channels_only_a_platforms_name_is_checked() {
    let route = |channel| format!("routes = {{ channel = '{channel}', tools = [] }}\n{MODEL}");
    let check_alone = |channel| check_with(loader().without_channels(), &route(channel), |it| it);
    assert!(check_alone("telegram/work").is_ok());
    assert!(check_alone("telgram").unwrap_err()[0].contains("did you mean `telegram`?"));
    assert!(check(&route("telegram")).unwrap_err()[0].contains("[channels] has no such channel"));
    assert!(check(&route("terminal")).is_ok());
}

#[test]
fn a_routes_model_implies_its_provider_and_never_becomes_the_default() {
    let route = |model| format!("routes = {{ channel = 'terminal', model = '{model}' }}\n");
    let printed = table(&check(&route("anthropic/large")).unwrap());
    assert!(printed["providers"].get("anthropic").is_some());
    assert!(
        printed["llm"]["model"]
            .as_str()
            .unwrap()
            .starts_with("openai/")
    );

    let only_listed = route("openai/large") + "providers.openai.models.large = {}";
    let expected = "routes[0].model: set `llm.model` too, for the chats that have no route";
    assert_eq!(check(&only_listed).unwrap_err(), [expected]);
}

#[test]
fn a_programs_own_tools_can_be_named() {
    let text = config("{ channel = 'sms', tools = ['weather'] }");
    let own = |name| {
        let run = service_fn(async |_| Ok::<_, BoxError>("Sunny"));
        ToolHandler::new(Tool::new(name, "", json!({ "type": "object" })), run)
    };
    assert!(check_with(loader(), &text, |it| it.with_tool(own("weather"))).is_ok());
    let mistakes = check_with(loader(), &text, |it| it.with_tool(own("wether"))).unwrap_err();
    assert!(
        mistakes[0].ends_with("did you mean `wether`?"),
        "{mistakes:?}"
    );
    let source = |_: &ToolContext| Vec::<ToolHandler>::new();
    assert!(check_with(loader(), &text, |it| it.with_tool_source(source)).is_ok());
}

#[test]
fn a_custom_provider_can_have_prices_and_no_other_setting() {
    let check = |settings| {
        let text = format!(
            "llm.model = 'own/m'\nbudget.total.dollars_per_day = 1\n\
             providers.own = {{ api = 'custom', models.m = {{ {settings} }} }}"
        );
        let model = || tower_reply::testing::ScriptedModel::always("Hi");
        check_with(loader(), &text, |it| it.with_provider("own", model()))
    };
    check("prices = { input = 1, output = 2 }").unwrap();
    let mistakes = check("prices = { input = 1, output = 2 }, context_size = 9").unwrap_err();
    assert!(
        mistakes[0].contains("takes no such settings"),
        "{mistakes:?}"
    );
}
