//! Failover for a request type of the user's own.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service};

use super::{
    FailoverLayer,
    caller::{CallError, Caller},
    search::Search,
};
use crate::{
    message::{BoxError, Error, ErrorClass, ModelChoice, Target},
    util::{
        boxed_future, debug_fields, inner_accessors, net::TransportErrorKind, ready, take_ready,
    },
};

type Ask<R, T> = Arc<dyn Fn(&R) -> T + Send + Sync>;
type Prepare<R, A> = Arc<dyn Fn(&R, Target) -> A + Send + Sync>;

impl FailoverLayer {
    /// Fails over requests of any type. `prepare` makes what the inner service is called with, from
    /// the request and the target of each attempt.
    ///
    /// Errors are classed as for a prompt: by [`with_classifier`](Self::with_classifier), then by an
    /// [`LlmError`](crate::message::LlmError) among their causes, then by their wording.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
    /// use tower::{ServiceBuilder, ServiceExt};
    /// use tower_reply::{FailoverLayer, failover::Profile, message::Target};
    ///
    /// struct Translate { text: String }
    ///
    /// let keys = [Profile::api_key("old", "key-1"), Profile::api_key("new", "key-2")];
    /// let failover = FailoverLayer::new(keys)
    ///     .for_custom(|request: &Translate, target| (request.text.clone(), target));
    ///
    /// let translator = ServiceBuilder::new().layer(failover).service_fn(
    ///     async |(text, target): (String, Target)| match target.credential().expose() {
    ///         "key-2" => Ok(text.replace("hello", "hola")),
    ///         _ => Err("HTTP 401"),
    ///     },
    /// );
    /// assert_eq!(translator.oneshot(Translate { text: "hello".into() }).await?, "hola");
    /// # Ok(()) }
    /// ```
    pub fn for_custom<R, A>(
        self,
        prepare: impl Fn(&R, Target) -> A + Send + Sync + 'static,
    ) -> CustomFailoverLayer<R, A> {
        CustomFailoverLayer {
            failover: self,
            prepare: Arc::new(prepare),
            model: Arc::new(|_| None),
            is_repeatable: Arc::new(|_| true),
            effects: Arc::new(|_| 0),
        }
    }
}

/// [`FailoverLayer`] for requests of the type `R`, around a service that takes attempts of the type
/// `A`. [`FailoverLayer::for_custom`] makes one.
#[must_use]
pub struct CustomFailoverLayer<R, A = R> {
    failover: FailoverLayer,
    prepare: Prepare<R, A>,
    model: Ask<R, Option<ModelChoice>>,
    is_repeatable: Ask<R, bool>,
    effects: Ask<R, u64>,
}

impl<R, A> CustomFailoverLayer<R, A> {
    /// Reads the model that a request asks for. On `None`, the default, it is the layer's.
    pub fn with_model_of(
        mut self,
        model: impl Fn(&R) -> Option<ModelChoice> + Send + Sync + 'static,
    ) -> Self {
        self.model = Arc::new(model);
        self
    }

    /// Says which requests may be made again after they may have run, as after a timeout. By
    /// default all may. One that was refused goes to the next target in any case.
    pub fn with_repeatable(mut self, may: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        self.is_repeatable = Arc::new(may);
        self
    }

    /// Reads a request's count of [effects](crate::Turn::effects). A call during which it changes
    /// is never made again.
    pub fn with_effects_of(mut self, count: impl Fn(&R) -> u64 + Send + Sync + 'static) -> Self {
        self.effects = Arc::new(count);
        self
    }
}

impl<R, A, S> Layer<S> for CustomFailoverLayer<R, A> {
    type Service = CustomFailover<S, R, A>;

    fn layer(&self, inner: S) -> Self::Service {
        CustomFailover {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service of [`CustomFailoverLayer`]. When no target answers, its error is
/// [`Exhausted`](super::Exhausted).
pub struct CustomFailover<S, R, A = R> {
    inner: S,
    layer: CustomFailoverLayer<R, A>,
}

impl<S, R, A> CustomFailover<S, R, A> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`CustomFailover`].
    CustomFuture<T> => Result<T, Error>
}

impl<S, R, A> Service<R> for CustomFailover<S, R, A>
where
    S: Service<A, Response: Send, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
    A: 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = CustomFuture<S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let choice = (self.layer.model)(&request);
        let mut search = Search::new(&self.layer.failover.shared, choice.as_ref(), |_| true);
        let mut caller = CustomCaller {
            inner: take_ready(&mut self.inner),
            layer: self.layer.clone(),
            request,
        };
        CustomFuture::new(async move { Ok(search.run(&mut caller).await?.1) })
    }
}

struct CustomCaller<S, R, A> {
    inner: S,
    layer: CustomFailoverLayer<R, A>,
    request: R,
}

impl<S, R, A> Caller for CustomCaller<S, R, A>
where
    S: Service<A, Response: Send, Error: Into<BoxError>, Future: Send> + Clone + Send,
    R: Send,
{
    type Output = S::Response;

    async fn call(&mut self, target: Target) -> Result<S::Response, CallError> {
        ready(&mut self.inner).await.map_err(CallError::fatal)?;
        let effects = (self.layer.effects)(&self.request);
        let call = self.inner.call((self.layer.prepare)(&self.request, target));
        call.await.map_err(|error| {
            let error = Error::new(error);
            let class = self.layer.failover.shared.class_of(&error);
            let was_refused = class.blames_credential()
                || class.blames_request()
                || class == ErrorClass::ModelNotFound
                || TransportErrorKind::of(&error) == Some(TransportErrorKind::Connect);
            let is_safe = was_refused || (self.layer.is_repeatable)(&self.request);
            CallError {
                may_try_next: is_safe && (self.layer.effects)(&self.request) == effects,
                ..CallError::of_target(error)
            }
        })
    }

    fn release(&mut self) {
        self.inner = self.inner.clone();
    }
}

// Derived versions would ask that `R` and `A` implement the traits too.
impl<R, A> Clone for CustomFailoverLayer<R, A> {
    fn clone(&self) -> Self {
        Self {
            failover: self.failover.clone(),
            prepare: self.prepare.clone(),
            model: self.model.clone(),
            is_repeatable: self.is_repeatable.clone(),
            effects: self.effects.clone(),
        }
    }
}

impl<S: Clone, R, A> Clone for CustomFailover<S, R, A> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

debug_fields!(CustomFailoverLayer<R, A>, failover);
debug_fields!(CustomFailover<S: Debug, R, A>, inner, layer);
