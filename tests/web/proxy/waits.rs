//! Slots, time limits and callers that hang up.

use super::support::*;

fn limited(layer: &FailoverLayer, limiter: &Limiter) -> ProxyBuilder {
    builder(layer).with_provider("main", main_provider().with_limiter(limiter.clone()))
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_not_streamed_may_take_minutes() {
    for script in [ok(ANSWER).after(590), ok("\n").wait(590).send(ANSWER)] {
        let layer = layer().with_time_limit(secs(30));
        let (proxy, upstream) = proxy(&layer, [script]);
        assert_eq!(post(&proxy, CHAT, WHOLE).await.body().trim(), ANSWER);
        assert_eq!((upstream.calls().len(), cooling(&layer).len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn but_not_for_ever() {
    let (proxy, upstream) = proxy(&with_fallbacks(), [ok(ANSWER).after(9999)]);
    let start = Instant::now();
    assert_eq!(error_at(CHAT, &post(&proxy, CHAT, WHOLE).await).0, 504);
    assert_eq!((start.elapsed(), upstream.calls().len()), (secs(900), 2));
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_that_probes_a_key_holds_up_others_only_briefly() {
    let scripts = [status(500, BUSY), ok(ANSWER).after(300), ok(DELTA)];
    let (proxy, _) = proxy(&one_key(KEY_A), scripts);
    assert_eq!(post(&proxy, CHAT, WHOLE).await.body(), BUSY);
    let start = Instant::now();
    let other = async {
        sleep(secs(1)).await;
        assert_eq!(post(&proxy, CHAT, STREAMED).await.body(), DELTA);
        assert_eq!(start.elapsed(), secs(10));
    };
    assert_eq!(
        tokio::join!(post(&proxy, CHAT, WHOLE), other).0.body(),
        ANSWER
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_its_slot_and_a_wait_for_one_is_not_the_providers_fault() {
    let (layer, limiter) = (layer(), Limiter::new(1));
    let long = (0..4).fold(ok(DELTA), |it, _| it.wait(100).send(DELTA));
    let upstream = Upstream::new([long, ok(DELTA)]);
    let proxy = upstream.behind(limited(&layer, &limiter));
    let start = Instant::now();
    let first = open(&proxy, CHAT, STREAMED).await;
    assert_eq!(limiter.running(), 1);
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
    let second = async { (post(&proxy, CHAT, STREAMED).await.status(), start.elapsed()) };
    assert_eq!(
        tokio::join!(read(first), second).1,
        (StatusCode::OK, secs(400))
    );
    assert_eq!((limiter.running(), cooling(&layer).len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_429_beside_other_calls_lowers_the_limit_and_cools_nothing() {
    let layer = one_key(KEY_A);
    let scripts = [ok(DELTA).wait(3), status(429, SLOW_DOWN), ok(ANSWER)];
    let (proxy, _) = proxy(&layer, scripts);
    let first = open(&proxy, CHAT, STREAMED).await;
    let (_, second) = tokio::join!(read(first), post(&proxy, CHAT, WHOLE));
    assert_eq!(second.body(), ANSWER);
    assert_eq!(layer.handle().snapshot()[0].failures, 0);
}

#[tokio::test(start_paused = true)]
async fn a_hang_up_cancels_the_call_frees_its_slot_and_is_counted() {
    let (layer, limiter, seen) = (layer(), Limiter::new(1), Seen::default());
    let upstream = Upstream::new([ok(ANSWER).after(60), ok(DELTA).wait(60)]);
    let proxy = upstream.behind(limited(&layer, &limiter).with_observer(seen.clone()));
    assert!(timeout(secs(5), post(&proxy, CHAT, WHOLE)).await.is_err());
    assert_eq!((upstream.open(), limiter.running()), (0, 0));

    let streaming = open(&proxy, CHAT, STREAMED).await;
    // One that hangs up in the queue has used nothing.
    assert!(timeout(secs(5), post(&proxy, CHAT, WHOLE)).await.is_err());
    drop(streaming);
    assert_eq!(
        (upstream.open(), limiter.running(), limiter.waiting()),
        (0, 0, 0)
    );

    let counts = |usage: &Usage| (usage.input_tokens, usage.output_tokens, usage.is_estimate);
    assert_eq!(
        seen.usage().iter().map(counts).collect::<Vec<_>>(),
        [(8, 0, true), (8, 2, true)]
    );
    assert_eq!(seen.events.all(), ["app 499", "app 200", "app 499"]);
    assert!(cooling(&layer).is_empty());
}
