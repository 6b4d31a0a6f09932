//! The limits on requests' bodies.

use std::io;

use futures::{StreamExt, stream};
use tower_reply::util::body::BodyBudget;

use super::support::*;

fn silent() -> Body {
    Body::from_stream(stream::pending::<io::Result<Bytes>>())
}

fn of_size(bytes: usize) -> String {
    let text = "a ".repeat(bytes / 2 - 14);
    json!({"model": "large", "input": text}).to_string()
}

#[tokio::test(start_paused = true)]
async fn a_body_past_64_mib_gets_413_at_once() {
    let (proxy, upstream) = proxy(&layer(), [ok(ANSWER)]);
    let start = Instant::now();
    let declared = request(MESSAGES).header("content-length", (64 << 20) + 1);
    let response = send(&proxy, declared, silent()).await;
    assert_eq!(
        error_at(MESSAGES, &response),
        (413, "request_too_large".into())
    );

    let frames = stream::repeat(Bytes::from(vec![b' '; 1 << 20])).take(64);
    let frames = frames
        .chain(stream::iter([" ".into()]))
        .chain(stream::pending());
    let chunked = Body::from_stream(frames.map(io::Result::Ok));
    assert_eq!(
        error_at(CHAT, &send(&proxy, request(CHAT), chunked).await).0,
        413
    );
    assert_eq!((upstream.calls().len(), start.elapsed()), (0, secs(0)));
}

#[tokio::test(start_paused = true)]
async fn a_body_at_the_limit_passes() {
    let body = of_size(1000);
    let proxy = Upstream::new([ok(ANSWER)]).behind(builder(&layer()).with_max_body(body.len()));
    let declared = request(CHAT).header("content-length", body.len());
    assert_eq!(send(&proxy, declared, body.clone()).await.status(), 200);
    assert_eq!(post(&proxy, CHAT, &format!("{body} ")).await.status(), 413);
}

#[tokio::test(start_paused = true)]
async fn bodies_share_one_budget_until_their_answers_begin() {
    let budget = BodyBudget::new(1 << 20);
    let upstream = Upstream::new([ok(DELTA).after(10).wait(60)]);
    let proxy = upstream.behind(builder(&layer()).with_body_budget(budget.clone()));
    let large = of_size(500_000);
    let others = async {
        sleep(secs(5)).await;
        let refused = post(&proxy, CHAT, &large).await;
        assert_eq!(error_at(CHAT, &refused).0, 503);
        assert_eq!(refused.headers()["retry-after"], "5");
        open(&proxy, CHAT, STREAMED).await
    };
    let (first, small) = tokio::join!(open(&proxy, CHAT, &large), others);
    assert_eq!([first.status(), small.status()], [200, 200]);
    assert_eq!((budget.held(), upstream.open()), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_compressed_body_is_refused() {
    let (proxy, _) = proxy(&layer(), [ok(ANSWER)]);
    let start = Instant::now();
    let compressed = request(CHAT).header("content-encoding", "gzip");
    assert_eq!(
        error_at(CHAT, &send(&proxy, compressed, silent()).await).0,
        415
    );
    assert_eq!(
        error_at(CHAT, &send(&proxy, request(CHAT), silent()).await).0,
        408
    );
    assert_eq!(start.elapsed(), secs(60));
}

#[test]
fn a_bodys_model_is_changed_without_a_tree_or_a_copy() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let client = tower::service_fn(async |_: Request<Full<Bytes>>| {
        Ok::<_, io::Error>(Response::new(Full::new(Bytes::from(ANSWER))))
    });
    let proxy = builder(&layer()).build(client).unwrap();
    let messages = vec![json!({"role": "user", "content": "a\nb"}); 6000];
    let [same, changed] = ["large", "main/large"].map(|name| {
        let body = json!({"model": name, "messages": messages}).to_string();
        allocation_counter::measure(|| {
            assert_eq!(
                runtime.block_on(send(&proxy, request(CHAT), body)).status(),
                200
            );
        })
    });
    assert!(changed.count_total < 100, "{changed:?}");
    assert!(
        changed.bytes_total < same.bytes_total + 1000,
        "{same:?} {changed:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_answer_is_not_held_whole() {
    let text = format!(
        r#"{{"choices":[{{"message":{{"content":"{}"#,
        "a".repeat(1 << 20)
    );
    let (proxy, _) = proxy(&layer(), [ok("").send_in_frames_of(8192, &text).wait(999)]);
    let start = Instant::now();
    let (mut response, mut received) = (open(&proxy, CHAT, WHOLE).await, 0);
    while received < text.len() - 100_000 {
        received += next_frame(&mut response).await.len();
    }
    assert_eq!(start.elapsed(), secs(0));
}
