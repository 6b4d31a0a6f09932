//! Has a recording transcribed.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::time::timeout;
use tower::Service;

use super::{LOG, notices::Problem, reading::Reading};
use crate::{
    message::{
        Attachment, BoxError, Error, ErrorClass, Inbound, LlmError, LlmService, Message, ModelRef,
        Part, Prompt, Role,
    },
    turn::{AskedModel, HelperModels},
    util::{call_ready, catch_panic},
};

/// With the transcriber's own retries.
const DEADLINE: Duration = Duration::from_secs(900);

type Transcript = BoxFuture<'static, Result<String, Error>>;
type Transcribe = dyn Fn(Attachment, &Inbound) -> Transcript + Send + Sync;

#[derive(Clone)]
pub(super) struct Transcriber(Arc<Transcribe>);

impl Transcriber {
    pub(super) fn of_service<T>(service: T) -> Self
    where
        T: Service<Attachment, Response = String, Error: Into<BoxError>, Future: Send>,
        T: Clone + Send + Sync + 'static,
    {
        Self(Arc::new(move |recording, _| {
            let mut service = service.clone();
            Box::pin(async move { call_ready(&mut service, recording).await })
        }))
    }

    pub(super) fn of_model(model: impl LlmService) -> Self {
        Self(Arc::new(move |recording, message| {
            let mut prompt = Prompt::new([Message::new(Role::User, [Part::File(recording)])])
                .with_address(message.address().clone())
                .with_sender(message.sender().clone(), message.trust())
                .with_turn(message.turn().child());
            prompt.extensions_mut().clone_from(message.extensions());
            let mut model = model.clone();
            Box::pin(async move { call_ready(&mut model, prompt).await?.into_text().await })
        }))
    }

    /// It fails only if the turn is stopped, or an inbox will run it again.
    pub(super) async fn read(
        &self,
        recording: Attachment,
        message: &Inbound,
        room: usize,
    ) -> Result<Reading, Error> {
        let turn = message.turn();
        let transcript = timeout(DEADLINE, catch_panic((self.0)(recording, message))).await;
        let late = |_| Error::new(format!("it took more than {DEADLINE:?}"));
        // An inbox keeps the outages of each model apart, so the chat's model is not blamed.
        let name = ModelRef::new("media", "transcribe");
        let error = match transcript.map_err(late).flatten() {
            Ok(text) => {
                turn.update(|HelperModels(answered)| answered.push(name));
                return Ok(match text.trim() {
                    "" => Problem::NoSpeech.into(),
                    text => Reading::of_text(text, room),
                });
            }
            Err(error) => error,
        };
        let class = error.find().map(LlmError::class);
        if class == Some(ErrorClass::EmptyReply) {
            return Ok(Problem::NoSpeech.into());
        }
        let will_retry = || turn.journal().is_some_and(|it| it.will_retry(&error));
        if turn.is_stopped() || (class.is_some() && will_retry()) {
            turn.insert(AskedModel(Some(name)));
            return Err(error);
        }
        let error = format_args!("{error:#}");
        tracing::warn!(target: LOG, error, "a recording was not transcribed");
        Ok(Problem::NotTranscribed.into())
    }
}
