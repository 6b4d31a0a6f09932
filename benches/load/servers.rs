//! Starts the servers that are compared.

use std::{env, path::Path, process::Command};

use crate::{
    bare,
    peers::{BOT_TOKEN, WEBHOOK_SECRET},
    process::{Server, logged_address},
};

impl Server {
    pub fn bare(peers_url: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([bare::FLAG, peers_url]).env_clear();
        Self::start(&mut command, |log| logged_address(log, "listening"))
    }

    /// Debounce, pacing, typing and the guests' budget are off; all else is the default.
    pub fn gateway(folder: &Path, peers_url: &str, store_url: &str) -> Self {
        let config = format!(
            "server.listen = '127.0.0.1:0'
            store.url = '{store_url}'
            llm.model = 'main/m'
            providers.main = {{ api = 'openai', base_url = '{peers_url}/v1', api_key = 'key' }}
            inbound.debounce_ms = 0
            reply.typing = false
            budget = {{}}

            [channels.telegram]
            bot_token = '{BOT_TOKEN}'
            webhook_secret = '{WEBHOOK_SECRET}'
            base_url = '{peers_url}'
            allow_from = ['*']
            rate_limit = false"
        );
        Self::program(folder, &config, "listening")
    }
}
