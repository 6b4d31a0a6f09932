//! A chat that outgrows its model's context, or its history's limits.

use super::{chat::Chat, *};

const SUMMARY: &str = "[Summary of the conversation so far]";

#[tokio::test(start_paused = true)]
async fn an_overflow_is_compacted_whatever_its_words() {
    for (status, error) in [
        (400, json!({ "message": "Context size has been exceeded." })),
        (
            429,
            json!({ "type": "tokens", "message": "Request too large for m on tokens per min (TPM): Limit 1000, Requested 1200." }),
        ),
        (
            400,
            json!({ "message": "Eingabe passt nicht in den Speicher" }),
        ),
        (422, json!({ "message": "n_keep >= n_ctx" })),
    ] {
        let server = Server::new(move |request| match request.body.len() {
            4_001.. => Canned::new(status, json!({ "error": error })),
            _ => says(request, "ok"),
        });
        for chat in dialects(&server, &ModelSettings::new()).map(Chat::new) {
            let before = server.received().len();
            for _ in 0..30 {
                assert_eq!(chat.say(&"word ".repeat(60)).await, ["ok"]);
            }
            assert!(server.last().body.contains(SUMMARY) && !chat.has_cooled());
            // The summary is stored, so most turns take one call.
            assert!(server.received().len() - before < 60, "{status}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nine_tenths_of_a_long_chats_input_is_a_prefix_of_the_prompt_before() {
    let server = Server::new(|request| says(request, &"An answer. ".repeat(20)));
    for chat in dialects(&server, &ModelSettings::new()).map(Chat::new) {
        let before = server.received().len();
        for turn in 0..300 {
            chat.say(&format!("Question {turn}: {}", "why? ".repeat(turn % 20)))
                .await;
        }
        // The calls for summaries count too.
        let input = |request: &Received| {
            let body = request.json();
            let parts =
                ["system", "instructions", "messages", "input"].map(|name| body[name].to_string());
            parts.join("").into_bytes()
        };
        let inputs: Vec<_> = server.received()[before..].iter().map(input).collect();
        let shared = |pair: &[Vec<u8>]| {
            pair[0]
                .iter()
                .zip(&pair[1])
                .take_while(|(a, b)| a == b)
                .count()
        };
        let shared: usize = inputs.windows(2).map(shared).sum();
        let share = shared as f64 / inputs.iter().map(Vec::len).sum::<usize>() as f64;
        println!("{:.1}% of {} prompts", share * 100.0, inputs.len());
        assert!(share >= 0.9 && inputs.len() == 304, "{share}");
    }
}
