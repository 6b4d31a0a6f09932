//! The directive parser only ever takes directives, a mention and the space around them out, and
//! the layer grants nothing to a sender who is no owner.

#![no_main]

use futures::FutureExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, DirectiveLayer, Error, Inbound,
    command::Commands,
    directive::{Models, Parser},
    message::{ModelRef, Settings},
};

thread_local! {
    static COMMANDS: Commands = Commands::default();
}

fn check_layer(text: &str) {
    let message = Inbound::new(Address::new("fuzz", "1"), "ann", text).with_bot_name("b");
    let message = COMMANDS.with(|commands| commands.classify(message));
    let echo = service_fn(async |message: Inbound| Ok::<_, Error>(message));
    let call = DirectiveLayer::default().layer(echo).oneshot(message);
    let seen = call.now_or_never().unwrap().unwrap();

    let mut settings = Settings::default();
    settings.apply(seen.directives());
    assert_eq!((settings.elevated, settings.model), (None, None));
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_layer(text);
    let models = Models::new()
        .with_alias("m", ModelRef::new("a", "@b/c"))
        .with_profile("a", "p");
    for parser in [Parser::new(), Parser::new().with_models(models)] {
        for bot_name in [None, Some("b")] {
            let parsed = parser.parse(text, bot_name);
            let mut rest = text.chars();
            assert!(parsed.body().chars().all(|kept| rest.any(|c| c == kept)));

            // Each directive takes its name and one value at most.
            let words = |text: &str| text.split_whitespace().count();
            let may_go = 2 * parsed.directives().len() + usize::from(bot_name.is_some());
            assert!(words(text) <= words(parsed.body()) + may_go);
            if may_go == 0 {
                assert_eq!(parsed.body(), text);
            }
        }
    }
});
