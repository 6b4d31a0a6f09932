use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service};

use super::{LOG, Models, Parser};
use crate::{
    message::{Argument, Directive, Inbound, ModelMenu},
    util::inner_accessors,
};

/// Moves directives out of a message's text. The [module](super) lists them, and says where the
/// layer goes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DirectiveLayer {
    parser: Arc<Parser>,
    menu: Option<Arc<ModelMenu>>,
}

impl DirectiveLayer {
    /// Limits `/model` to these models, and lets it take their bare names and aliases. A session
    /// that has chosen another gets the default model.
    pub fn with_models(mut self, models: Models) -> Self {
        self.menu_mut().models = Some(models.list());
        self.parser = Arc::new(Parser::new().with_models(models));
        self
    }

    /// With `true`, `/model` is not for owners only, here and in a
    /// [`CommandLayer`](crate::CommandLayer) below.
    pub fn with_model_for_everyone(mut self, everyone: bool) -> Self {
        if everyone || self.menu.is_some() {
            self.menu_mut().for_everyone = everyone;
        }
        self
    }

    fn menu_mut(&mut self) -> &mut ModelMenu {
        Arc::make_mut(self.menu.get_or_insert_default())
    }

    pub(super) fn annotate(&self, mut message: Inbound) -> Inbound {
        if let Some(menu) = &self.menu {
            message = message.with_model_menu(menu.clone());
        }
        if message.kind().is_made_by_program() {
            return message;
        }
        // Whoever made a link chose its payload, and not the sender.
        if message.command().is_some_and(|line| line.is("start")) {
            tracing::debug!(target: LOG, chat = %message.address(), "left the text of /start alone");
            return message;
        }
        let parsed = self.parser.parse(message.text(), message.bot_name());
        if parsed.directives.is_empty() && !parsed.addresses_bot {
            tracing::debug!(target: LOG, chat = %message.address(), "found no directive");
            return message;
        }
        let (body, mut directives) = (parsed.body.into_owned(), parsed.directives);
        let mentions_bot = message.mentions_bot() || parsed.addresses_bot;
        *message.text_mut() = body;

        if !message.is_from_owner() {
            directives
                .iter_mut()
                .for_each(|directive| self.refuse_if_for_owners(directive));
        }
        tracing::debug!(target: LOG, chat = %message.address(), "found {}", names(&directives));
        message
            .with_directives(directives)
            .with_mention(mentions_bot)
    }

    fn refuse_if_for_owners(&self, directive: &mut Directive) {
        let anyone_may_choose = self.menu.as_ref().is_some_and(|menu| menu.for_everyone);
        match directive {
            Directive::Elevated(argument) => refuse(argument),
            Directive::Model(argument) if !anyone_may_choose => refuse(argument),
            _ => {}
        }
    }
}

/// Leaves `Invalid` as it is. It changes no setting, and Command needs it to know that the parser
/// removed a word from the message.
fn refuse<T>(argument: &mut Argument<T>) {
    if !matches!(argument, Argument::Invalid(_)) {
        *argument = Argument::Refused;
    }
}

/// Names directives for the log. A value is the sender's text, and stays out.
fn names(directives: &[Directive]) -> String {
    const MOST_NAMED: usize = 8;
    let name = |directive: &Directive| {
        let remark = match directive {
            Directive::Elevated(Argument::Refused) | Directive::Model(Argument::Refused) => {
                " (refused)"
            }
            _ if directive.is_invalid() => " (wrong value)",
            _ => "",
        };
        format!("/{}{remark}", directive.name())
    };
    let named: Vec<_> = directives.iter().take(MOST_NAMED).map(name).collect();
    match directives.len() {
        0 => "no directive".to_owned(),
        1..=MOST_NAMED => named.join(", "),
        all => format!("{} and {} more", named.join(", "), all - MOST_NAMED),
    }
}

impl<S> Layer<S> for DirectiveLayer {
    type Service = Directives<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Directives {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service of [`DirectiveLayer`]. It keeps the inner service's response, error and future.
#[derive(Clone, Debug)]
pub struct Directives<S> {
    inner: S,
    layer: DirectiveLayer,
}

impl<S> Directives<S> {
    inner_accessors!();
}

impl<S: Service<Inbound>> Service<Inbound> for Directives<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> S::Future {
        // A button's label is not the sender's own text.
        match message.tapped() {
            Some(_) => self.inner.call(message),
            None => self.inner.call(self.layer.annotate(message)),
        }
    }
}
