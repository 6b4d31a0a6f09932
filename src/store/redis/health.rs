//! Whether the server takes messages, and whether it would keep them.

use super::{ADMIT, RedisStore};
use crate::{message::Error, store::StoreFuture};

/// A request counts against `maxmemory` while it runs, so the probe is as large as a long message.
static PADDING: [u8; 8_192] = [0; 8_192];

impl RedisStore {
    /// Fails if a message could not be stored now, as at `maxmemory` or on a replica. It changes
    /// nothing.
    pub fn check_writable(&self) -> StoreFuture<()> {
        StoreFuture::new(self.request(&ADMIT, "check_writable", &&PADDING[..]))
    }

    /// Each setting under which the server may lose an acknowledged message, in words.
    ///
    /// It needs `INFO`. Only `CONFIG` shows `appendfsync`, which goes unchecked where that is refused.
    pub fn durability_risks(&self) -> StoreFuture<Vec<String>> {
        let connection = self.connection.clone();
        StoreFuture::new(async move {
            let info: String = connection.query(&redis::cmd("INFO")).await?;
            let mut config = redis::cmd("CONFIG");
            config.arg("GET").arg("appendfsync");
            let fsync = connection.query::<Vec<String>>(&config).await;
            let fsync = fsync.ok().and_then(|mut pair| pair.pop());
            Ok::<_, Error>(risks(&info, fsync.as_deref()))
        })
    }
}

fn risks(info: &str, fsync: Option<&str>) -> Vec<String> {
    let field = |name: &str| {
        (info.lines()).find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    };
    let mut risks = Vec::new();
    if let Some(policy) = field("maxmemory_policy").filter(|policy| *policy != "noeviction") {
        risks.push(format!(
            "with `maxmemory-policy {policy}` a full server discards keys (set `noeviction`)"
        ));
    }
    if field("aof_enabled") == Some("0") {
        risks.push(
            "with `appendonly no` a crash of the server loses all since its last snapshot (set `appendonly yes` and `appendfsync always`)"
                .into(),
        );
    } else if let Some(fsync) = fsync.filter(|fsync| *fsync != "always") {
        risks.push(format!(
            "with `appendfsync {fsync}` a crash of the server's machine loses the latest writes (set `always`)"
        ));
    }
    risks
}
