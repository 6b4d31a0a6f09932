//! The public `Contract` passes a sound layer at each stage, and names what a faulty one does.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use tower::{
    Service, ServiceExt,
    layer::{layer_fn, util::Identity},
    util::MapRequestLayer,
};
use tower_reply::{Error, Inbound, Outcome, markup::Format, testing::Contract};

use crate::support::*;

#[test]
fn a_sound_layer_passes_at_each_stage() {
    Contract::admit().check(Identity::new);
    Contract::answer().check(Identity::new);
    Contract::model().check(Identity::new);
    Contract::shape().check(|| by_paragraph(Format::plain()));
    Contract::send().check(Identity::new);
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    CallsAClone,
    SwallowsErrors,
    KeepsItsPermit,
}

#[derive(Clone)]
struct Faulty<S>(S, Fault);

impl<S> Service<Inbound> for Faulty<S>
where
    S: Service<Inbound, Response = Outcome, Error = Error, Future: Send> + Clone + Send + 'static,
{
    type Response = Outcome;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Outcome, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        match self.1 {
            Fault::SwallowsErrors => Poll::Ready(Ok(())),
            _ => self.0.poll_ready(cx),
        }
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let clone = self.0.clone();
        match self.1 {
            Fault::CallsAClone => { clone }.call(message).boxed(),
            Fault::SwallowsErrors => clone.oneshot(message).map(|_| Ok(Outcome::Stored)).boxed(),
            Fault::KeepsItsPermit => {
                let ready = std::mem::replace(&mut self.0, clone.clone());
                clone.oneshot(message).inspect(|_| drop(ready)).boxed()
            }
        }
    }
}

fn check_faulty(fault: Fault) {
    Contract::admit().check(|| layer_fn(move |inner| Faulty(inner, fault)));
}

#[test]
#[should_panic(expected = "poll_ready must be called first")]
fn calling_a_clone_is_caught() {
    check_faulty(Fault::CallsAClone);
}

#[test]
#[should_panic(expected = "lost the request")]
fn answering_for_a_broken_service_and_losing_the_request_is_caught() {
    check_faulty(Fault::SwallowsErrors);
}

#[test]
#[should_panic(expected = "a reservation that was not given back")]
fn keeping_a_reservation_is_caught() {
    check_faulty(Fault::KeepsItsPermit);
}

#[test]
#[should_panic(expected = "its memory grows")]
fn remembering_every_chat_is_caught() {
    Contract::admit().with_memory_gauge(heap_growth).check(|| {
        let chats = Arc::new(Mutex::new(Vec::new()));
        MapRequestLayer::new(move |message: Inbound| {
            chats.lock().unwrap().push(message.address().clone());
            message
        })
    });
}
