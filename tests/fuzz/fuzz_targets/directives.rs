//! The directive parser only ever takes directives, a mention and the space around them out.

#![no_main]

use tower_reply::{
    directive::{Models, Parser},
    message::ModelRef,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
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
