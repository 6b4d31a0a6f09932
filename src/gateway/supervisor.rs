//! Runs a channel's receiver, and runs it again when it fails or panics.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    Error,
    channel::{Channel, Health, ReceiverContext, Reconnect},
    message::{SendError, SendErrorKind},
    retry::Backoff,
};

/// A restarted receiver must last this long to be ready, so that a crash loop never is.
const PROBATION: Duration = Duration::from_secs(2);
/// The platform's refusal will not pass within a second.
const FIRST_WAIT_IF_REFUSED: Duration = Duration::from_secs(5);
const LONGEST_WAIT_FOR_A_TOKEN: Duration = Duration::from_secs(30);
/// Each try may start a Discord session, of which there are 1,000 a day.
const LONGEST_WAIT_IF_PERMANENT: Duration = Duration::from_secs(300);

pub(super) struct Supervisor {
    channel: Arc<dyn Channel>,
    context: ReceiverContext,
    /// Whether this process is the one to run the receiver.
    leads: watch::Sender<bool>,
    /// Down from a failure until the next run has passed its probation.
    last_failure: Health,
    is_backing_off: AtomicBool,
}

impl Supervisor {
    pub(super) fn new(channel: Arc<dyn Channel>, context: ReceiverContext, leads: bool) -> Self {
        Self {
            channel,
            context,
            leads: watch::Sender::new(leads),
            last_failure: Health::default(),
            is_backing_off: AtomicBool::new(false),
        }
    }

    /// Starts or stops the receiver.
    pub(super) fn set_leads(&self, leads: bool) {
        self.leads.send_replace(leads);
    }

    /// Whether the receiver has failed, and waits to be run again.
    pub(super) fn is_backing_off(&self) -> bool {
        self.is_backing_off.load(Ordering::Relaxed)
    }

    pub(super) fn problem(&self) -> Option<String> {
        let failure = self.last_failure.problem();
        failure.or_else(|| self.context.health.problem())
    }

    /// Runs the receiver whenever this process leads, until the future is dropped.
    pub(super) async fn run(&self) -> Infallible {
        let mut leads = self.leads.subscribe();
        let up_to = |longest| Reconnect::new(Backoff::new(FIRST_WAIT_IF_REFUSED, longest));
        let mut backoffs = [
            up_to(LONGEST_WAIT_FOR_A_TOKEN),
            up_to(LONGEST_WAIT_IF_PERMANENT),
            Reconnect::default(),
        ];
        loop {
            // Waiting cannot fail, since `self` holds the sender.
            drop(leads.wait_for(|leads| *leads).await);
            let started = Instant::now();
            let error = tokio::select! {
                error = self.run_once() => error,
                _ = leads.wait_for(|leads| !leads) => continue,
            };
            let (typed, lasted) = (error.find::<SendError>(), started.elapsed());
            let [for_a_token, if_permanent, otherwise] = &mut backoffs;
            let backoff = match typed {
                Some(error) if error.kind() == SendErrorKind::BadCredentials => for_a_token,
                Some(error) if error.is_permanent() => if_permanent,
                _ => otherwise,
            };
            let wait = backoff.after_connection(lasted, typed.and_then(SendError::retry_after));
            self.last_failure.set_down(error.to_string());
            self.is_backing_off.store(true, Ordering::Relaxed);
            let step = match typed.map(SendError::kind) {
                Some(SendErrorKind::BadCredentials) => {
                    "; copy its token from the platform again, and restart with it"
                }
                _ => "",
            };
            let error = format!("{error:#}");
            tracing::error!(
                error,
                ?wait,
                "the channel has stopped, and will be restarted{step}"
            );
            sleep(wait).await;
            self.is_backing_off.store(false, Ordering::Relaxed);
        }
    }

    async fn run_once(&self) -> Error {
        let (channel, context) = (self.channel.clone(), self.context.clone());
        context.health.set_up();
        let run = async move { channel.run(context).await };
        let mut task = AbortOnDropHandle::new(tokio::spawn(run.in_current_span()));
        let ended = match tokio::time::timeout(PROBATION, &mut task).await {
            Ok(ended) => ended,
            Err(_) => {
                self.last_failure.set_up();
                task.await
            }
        };
        match ended {
            Ok(Err(error)) => Error::new(error),
            // The panic's message is left out, since it may quote a user's text.
            Err(_) => Error::new("the receiver panicked"),
        }
    }
}
