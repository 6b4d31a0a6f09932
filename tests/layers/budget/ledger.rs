//! Named accounts, and limits at the edge of their range.

use tower_reply::{
    budget::{Account, Limit, OverBudget, Scope},
    message::Usage,
};

use super::*;

fn costing(dollars: f64) -> Usage {
    let mut usage = Usage::new(1, 1);
    usage.cost = Some(dollars);
    usage
}

async fn used(ledger: &Ledger, account: &[Account]) -> f64 {
    ledger.levels(&account[0]).await.unwrap()[0].used
}

#[tokio::test(start_paused = true)]
async fn a_named_account_learns_which_limit_it_has_reached_and_when_that_ends() {
    let ledger = Remote::default().ledger();
    let app = [Account::new("app", turns(1).with_tokens_per_day(10))];
    let refusal = async || {
        let error = ledger.admit(&app).await.unwrap_err();
        let refusal = error.find::<OverBudget>().unwrap();
        (
            refusal.scope(),
            refusal.limit(),
            refusal.retry_after().as_secs(),
        )
    };
    ledger.admit(&app).await.unwrap();
    sleep(ms(20_000)).await;
    assert_eq!(refusal().await, (Scope::Account, Limit::Turns, 39));
    drop(ledger.reserve(&app, &Usage::new(10, 0)).await.unwrap());
    assert_eq!(
        refusal().await,
        (Scope::Account, Limit::Tokens, 14 * 3_600 - 21)
    );
    ledger
        .admit(&[Account::new("other", turns(1))])
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_is_settled_on_the_day_that_it_began_even_if_nobody_waits() {
    let (ledger, app) = (
        Remote::default().ledger(),
        [Account::new("app", tokens(900))],
    );
    let first = ledger.reserve(&app, &Usage::new(500, 0)).await.unwrap();
    let second = ledger.reserve(&app, &Usage::new(300, 0)).await.unwrap();
    drop(first.settle(&Usage::new(40, 2)));
    sleep(ms(10)).await;
    assert_eq!(used(&ledger, &app).await, 342.0);
    sleep(HOUR * 14).await;
    second.settle(&Usage::new(800, 0)).await;
    assert_eq!(used(&ledger, &app).await, 0.0);
}

#[tokio::test(start_paused = true)]
async fn dollars_add_up_exactly() {
    for (price, limit) in [(0.1, 1.0), (1e-8, 1e-7)] {
        let ledger = Remote::default().ledger();
        let app = [Account::new(
            "app",
            Limits::new().with_dollars_per_day(limit),
        )];
        for _ in 0..10 {
            drop(ledger.reserve(&app, &costing(price)).await.unwrap());
        }
        assert!(ledger.reserve(&app, &costing(price)).await.is_err());
        assert_eq!(used(&ledger, &app).await, limit);
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_makes_no_sense_allows_nothing_and_a_huge_one_never_overflows() {
    let dollars = |amount| Limits::new().with_dollars_per_day(amount);
    let ledger = Remote::default().ledger();
    for limits in [
        turns(0),
        tokens(0),
        dollars(0.0),
        dollars(-1.0),
        dollars(f64::NAN),
    ] {
        assert!(limits.check().is_err(), "{limits:?}");
        let error = ledger
            .admit(&[Account::new("none", limits)])
            .await
            .unwrap_err();
        assert!(error.find::<OverBudget>().is_some(), "{limits:?}");
    }
    assert!(dollars(f64::INFINITY).check().is_err());

    let huge = dollars(f64::MAX)
        .with_tokens_per_day(u64::MAX)
        .with_turns_per_minute(u64::MAX);
    huge.check().unwrap();
    let (app, mut wild) = ([Account::new("all", huge)], Usage::new(u64::MAX, u64::MAX));
    wild.cost = Some(f64::INFINITY);
    for _ in 0..10 {
        ledger.admit(&app).await.unwrap();
        ledger
            .reserve(&app, &wild)
            .await
            .unwrap()
            .settle(&wild)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_reservation_that_nobody_waits_for_is_refunded() {
    let ledger = Remote::default().ledger();
    let (app, estimate) = ([Account::new("app", tokens(900))], Usage::new(500, 0));
    let reserving = tokio::time::timeout(ms(1), ledger.reserve(&app, &estimate));
    assert!(reserving.await.is_err());
    sleep(ms(10)).await;
    assert_eq!(used(&ledger, &app).await, 0.0);
}
