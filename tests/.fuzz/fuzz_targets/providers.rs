//! Whatever a server sends, a reply ends in one finish or one typed error, however it is split.

#![no_main]

use std::convert::Infallible;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    Error, LlmService, Prompt,
    llm::{Anthropic, OpenAi, Responses},
    message::{Attachment, Event, LlmError, Message, Part, Role, Think},
    transport::HttpService,
};

/// Answers every request with `body`, in reads of `size` bytes. It opens no socket.
fn server(status: u16, body: &[u8], size: usize) -> impl HttpService {
    let reads: Vec<_> = body.chunks(size).map(Bytes::copy_from_slice).collect();
    service_fn(move |_| {
        let frames = stream::iter(reads.clone()).map(|read| Ok::<_, Infallible>(Frame::data(read)));
        let response = http::Response::builder().status(status);
        std::future::ready(response.body(StreamBody::new(frames)))
    })
}

/// The text of a reply that finishes.
async fn read(llm: impl LlmService) -> Option<String> {
    // With these, a refusal has something to name.
    let image = Part::Image(Attachment::image("image/png", &b"\x89PNG"[..]));
    let message = Message::new(Role::User, [Part::Text("hi".into()), image]);
    let prompt = Prompt::new([message]).with_think(Think::High);
    let items = match llm.map_err(Error::new).oneshot(prompt).await {
        Ok(reply) => reply.collect().await,
        Err(error) => vec![Err(error)],
    };
    let (last, earlier) = items.split_last().expect("a reply is never silent");
    let mut text = String::new();
    for event in earlier {
        match event.as_ref().expect("nothing follows an error") {
            Event::Finish(_) => panic!("something follows the finish"),
            Event::Text(more) => text.push_str(more),
            _ => {}
        }
    }
    match last {
        Ok(event) => assert!(matches!(event, Event::Finish(_)), "{event:?}"),
        Err(error) => assert!(error.find::<LlmError>().is_some(), "{error:#}"),
    }
    last.is_ok().then_some(text)
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let all = async |status, size| {
        let openai = OpenAi::new(server(status, body, size));
        let anthropic = Anthropic::new(server(status, body, size));
        let responses = Responses::new(server(status, body, size));
        let url = "http://127.0.0.1/v1";
        [
            read(openai.with_base_url(url).unwrap()).await,
            read(responses.with_base_url(url).unwrap()).await,
            read(anthropic.with_base_url(url).unwrap()).await,
        ]
    };
    runtime.block_on(async {
        let whole = all(200, usize::MAX).await;
        assert_eq!(all(200, 1 + body.len() % 7).await, whole);
        assert_eq!(all(400, usize::MAX).await, [None, None, None]);
    });
});
