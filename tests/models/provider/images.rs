//! Images that a model refuses, or would refuse.

use tower_reply::message::{Attachment, MediaKind, MediaSource};

use super::*;
use crate::support::{ask, events};

fn photos(names: &[&str]) -> Message {
    let image = |name| {
        let source = MediaSource::Url(format!("https://img.test/{name}"));
        Part::Image(Attachment::new(MediaKind::Image, source))
    };
    Message::new(Role::User, names.iter().map(image))
}

fn images_in(request: &Received) -> usize {
    request.body.matches("img.test").count()
}

fn refusing_bad_images() -> Server {
    strict(|body| {
        body.to_string()
            .contains("/bad")
            .then_some("Could not process image")
    })
}

#[tokio::test]
async fn one_bad_image_leaves_out_only_that_image() {
    for dialect in 0..3 {
        let server = refusing_bad_images();
        let llm = &dialects(&server, &ModelSettings::new())[dialect];
        let mut prompt = Prompt::new([
            photos(&["old"]),
            Message::assistant("Nice."),
            photos(&["a", "bad", "b"]),
        ]);
        let (first, _) = events(llm, prompt.clone()).await;
        assert!(note_in(&first).unwrap().contains("could not read an image"));
        assert_eq!((images_in(&server.last()), server.received().len()), (3, 3));

        prompt.push(Message::assistant("Two cats."));
        prompt.push(photos(&["c"]));
        let (second, _) = events(llm, prompt).await;
        assert_eq!(
            (
                note_in(&second),
                images_in(&server.last()),
                server.received().len()
            ),
            (None, 4, 4)
        );
    }
}

#[tokio::test]
async fn several_bad_images_cost_no_answer() {
    for (earlier, left) in [("old", 1), ("bad0", 0)] {
        let server = refusing_bad_images();
        let prompt = Prompt::new([
            photos(&[earlier]),
            Message::assistant("Nice."),
            photos(&["bad1", "bad2"]),
        ]);
        assert_eq!(ask(&openai(&server), prompt).await.unwrap(), "ok");
        assert_eq!(images_in(&server.last()), left);
    }
}

#[tokio::test]
async fn a_refused_format_does_not_make_the_model_text_only() {
    let server = strict(|body| {
        body.to_string()
            .contains("/bad")
            .then_some("We do not support image format TIFF")
    });
    let llm = openai(&server);
    for name in ["bad", "good"] {
        ask(&llm, Prompt::new([photos(&[name])])).await.unwrap();
    }
    assert_eq!(images_in(&server.last()), 1);
}

#[tokio::test]
async fn messages_gets_no_more_bytes_or_pixels_than_it_takes() {
    let png = |side: u32, bytes: usize| {
        let mut data = [
            &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..],
            &side.to_be_bytes(),
            &[0, 0, 0, 1],
        ]
        .concat();
        data.resize(bytes, 0);
        Part::Image(Attachment::image("image/png", data))
    };
    for (parts, sent) in [
        (vec![png(8000, 24), png(8001, 24)], 1),
        (vec![png(9, 3_500_000); 7], 6),
    ] {
        let server = Server::always(anthropic_says("ok"));
        let (events, _) = events(
            &anthropic(&server),
            Prompt::new([Message::new(Role::User, parts)]),
        )
        .await;
        let body = server.last().body;
        assert!(body.len() < 32_000_000 && body.contains("too large to send"));
        assert_eq!(body.matches("image/png").count(), sent);
        assert!(note_in(&events).unwrap().contains("too large"));
    }
}

#[tokio::test]
async fn words_that_are_quoted_beside_a_bad_image_change_nothing_for_others() {
    for words in ["temperature", "it does not support images", "reasoning"] {
        let server = Server::new(move |request| match request.body.contains("/bad") {
            true => {
                let message = format!("Could not process image in: {words}");
                Canned::new(400, json!({ "error": { "message": message } }))
            }
            false => openai_says("ok"),
        });
        let llm = openai(&server).with_settings(ModelSettings::new().with_temperature(0.5));
        let prompt = |messages: Vec<Message>| {
            Prompt::new(messages).with_think(tower_reply::message::Think::High)
        };
        let innocent = prompt(vec![photos(&["cat"])]);
        let poisoned = prompt(vec![Message::user(words), photos(&["bad"])]);
        for prompt in [innocent.clone(), poisoned, innocent] {
            ask(&llm, prompt).await.unwrap();
        }
        assert_eq!(server.last().body, server.received()[0].body, "{words}");
    }
}
