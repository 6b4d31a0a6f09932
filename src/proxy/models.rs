//! The model that a name stands for, and the list of names.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;

use super::refusal::Refusal;
use crate::{message::ModelRef, web::client::endpoint::Dialect};

pub(super) struct Models {
    /// Every provider that is known by name, with its dialect if it can be called.
    pub(super) providers: Vec<(Arc<str>, Option<Dialect>)>,
    pub(super) default: Option<ModelRef>,
    pub(super) listed: Vec<ModelRef>,
    pub(super) aliases: Vec<(String, ModelRef)>,
}

impl Models {
    /// The model for a request in `dialect`, and whether it is unlisted.
    pub(super) fn resolve(
        &self,
        name: Option<&str>,
        dialect: Dialect,
    ) -> Result<(ModelRef, bool), Refusal> {
        let (provider, model) = match (name, &self.default) {
            (Some(name), _) => self.split(name, dialect)?,
            (None, Some(default)) if !default.is_default() => (default.provider(), default.model()),
            (None, _) => return Err(Refusal::bad_request("the body has no `model`")),
        };
        match self.dialect_of(provider) {
            Some(own) if own == dialect => {}
            Some(_) => {
                return Err(Refusal::bad_request(format!(
                    "the provider `{provider}` speaks another dialect than this route, and the proxy does not translate"
                )));
            }
            None => {
                let message = format!("the provider `{provider}` is not served by the proxy");
                return Err(not_found(message));
            }
        }
        let mut listed = self.listed.iter();
        Ok(
            match listed.find(|it| it.model() == model && it.provider() == provider) {
                Some(listed) => (listed.clone(), false),
                None => (ModelRef::new(provider, model), true),
            },
        )
    }

    /// The provider, and its own name of the model. That may hold slashes too.
    fn split<'a>(&'a self, name: &'a str, dialect: Dialect) -> Result<(&'a str, &'a str), Refusal> {
        let mut aliases = self.aliases.iter();
        if let Some((_, model)) = aliases.find(|(alias, _)| alias.eq_ignore_ascii_case(name)) {
            return Ok((model.provider(), model.model()));
        }
        let mut providers = self.providers.iter().map(|(name, _)| &**name);
        if let Some((provider, model)) = name.split_once('/')
            && providers.clone().any(|known| known == provider)
        {
            if model.is_empty() {
                return Err(Refusal::bad_request("`model` names only a provider"));
            }
            return Ok((provider, model));
        }
        let speaks = |provider: &&str| self.dialect_of(provider) == Some(dialect);
        let listing = self.listed.iter().filter(|listed| listed.model() == name);
        let mut likely = self.default.iter().chain(listing).map(ModelRef::provider);
        match likely.find(speaks).or_else(|| providers.find(speaks)) {
            Some(provider) => Ok((provider, name)),
            None => Err(not_found("no provider speaks the dialect of this route")),
        }
    }

    fn dialect_of(&self, provider: &str) -> Option<Dialect> {
        self.providers
            .iter()
            .find(|(name, _)| &**name == provider)?
            .1
    }

    /// The body of `/v1/models`: the names that a caller in `dialect` can use.
    pub(super) fn list(&self, dialect: Dialect) -> Bytes {
        let aliases = self.aliases.iter().map(|(alias, it)| (alias.clone(), it));
        let names = (self.listed.iter().map(|it| (it.to_string(), it)))
            .chain(aliases)
            .filter(|(_, model)| self.dialect_of(model.provider()) == Some(dialect));
        let list = match dialect {
            Dialect::OpenAi => {
                let entry = |(id, model): (String, &ModelRef)| json!({"id": id, "object": "model", "created": 0, "owned_by": model.provider()});
                json!({"object": "list", "data": names.map(entry).collect::<Vec<_>>()})
            }
            Dialect::Anthropic => {
                let ids: Vec<_> = names.map(|(id, _)| id).collect();
                let entry = |id: &String| json!({"type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z"});
                let data: Vec<_> = ids.iter().map(entry).collect();
                json!({"data": data, "has_more": false, "first_id": ids.first(), "last_id": ids.last()})
            }
        };
        list.to_string().into()
    }
}

fn not_found(message: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "model_not_found", message)
}
