use crate::{
    gateway::config::{Api, Config, ConfigError, listen::is_loopback},
    message::ModelRef,
};

/// The routes on which the proxy reaches a provider of this API.
fn routes_of(api: Option<Api>) -> Option<&'static str> {
    match api? {
        Api::OpenAi | Api::Responses => Some("/v1/chat/completions and /v1/responses"),
        Api::Anthropic => Some("/v1/messages"),
        Api::Agent | Api::Custom => None,
    }
}

impl Config {
    pub(in crate::gateway::config) fn proxy_warnings(&self) -> Vec<ConfigError> {
        let Some(listen) = self.proxy.listen() else {
            return Vec::new();
        };
        let mut warnings = Vec::new();
        if !is_loopback(listen) {
            let problem = "other machines can reach the proxy, and it has no TLS; keep it on a \
                private network, or behind a server that has";
            warnings.push(ConfigError::at("proxy.listen", problem));
        }
        let routes = |model: &ModelRef| routes_of(self.providers.get(model.provider())?.api);
        if let Some(model) = self.llm.model.as_ref().filter(|it| routes(it).is_none()) {
            let problem = format!(
                "the proxy cannot reach `{model}`, so its callers must name an alias or `provider/model`"
            );
            warnings.push(ConfigError::at("llm.model", problem));
        }
        for (index, model) in self.llm.fallbacks.iter().enumerate() {
            let mut served = self.providers.values().filter_map(|it| routes_of(it.api));
            let skipped = match routes(model) {
                None => Some("every route, since it cannot reach such a provider".into()),
                Some(own) => (served.find(|other| *other != own))
                    .map(|other| format!("{other}, since it does not translate between dialects")),
            };
            warnings.extend(skipped.map(|skipped| {
                let problem = format!("the proxy skips `{model}` on {skipped}");
                ConfigError::at(&format!("llm.fallbacks[{index}]"), problem)
            }));
        }
        warnings
    }
}
