//! Refreshes a login. A refresh token may work only once, and a second use can revoke the login. So
//! a refresh runs in a task of its own, one at a time across all replicas, and its result is stored
//! before anything uses it.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{Grant, InvalidGrant, Login, OAuth, RefreshToken};
use crate::{
    failover::{LOG, clock::Timestamp, failure::Failure, shared::Shared},
    message::{Credential, Error, ErrorClass, LlmError},
    util::{Secrets, call_ready, catch_panic},
};

/// How long a prompt waits for a refresh, which goes on without it.
const REFRESH_WAIT: Duration = Duration::from_secs(10);
const REFRESH_LIMIT: Duration = Duration::from_secs(60);
/// Outlasts the refresh and the writes around it.
const LEASE: Duration = Duration::from_secs(120);
const LEASE_POLL: Duration = Duration::from_millis(250);
/// The pause between tries while the old token still works.
const RETRY_PAUSE: Duration = Duration::from_secs(15);
const SAVE_PAUSE: Duration = Duration::from_secs(2);
const SAVE_LIMIT: Duration = Duration::from_secs(3600);

/// A credential, and the generation of the login that it came from.
pub(crate) struct Access {
    pub(crate) credential: Credential,
    /// Zero for a credential that never changes.
    pub(crate) generation: u64,
}

/// An access token that is neither about to expire nor the one that was `refused`.
pub(crate) async fn access(
    shared: &Arc<Shared>,
    index: usize,
    oauth: &Arc<OAuth>,
    refused: Option<&Access>,
) -> Result<Access, Error> {
    // The token, and whether it is due for a refresh.
    let usable = |login: &Login, now| {
        let generation = login.generation;
        let tokens = login.tokens.as_ref().or(oauth.initial.as_ref())?;
        let is_refused = refused.is_some_and(|refused| refused.generation == generation);
        let access = Access {
            credential: tokens.access.0.clone(),
            generation,
        };
        (now < tokens.expires_at && !is_refused).then_some((access, now >= tokens.refresh_at))
    };
    let mut running = {
        let (mut state, now) = shared.lock();
        let member = &mut state.pool.members[index];
        if let Some((access, is_due)) = usable(&member.login, now)
            && (!is_due || now < member.no_refresh_until)
        {
            return Ok(access);
        }
        match &member.running_refresh {
            // The channel closes when the task ends, however it ends.
            Some(running) if running.borrow().is_none() && running.has_changed().is_ok() => {
                running.clone()
            }
            _ => {
                let (done, running) = watch::channel(None);
                let task = RefreshTask {
                    profile: member.profile.id.clone(),
                    shared: shared.clone(),
                    index,
                    oauth: oauth.clone(),
                    stale: member.login.generation,
                };
                tokio::spawn(async move { done.send_replace(Some(task.run().await)) });
                member.running_refresh.insert(running).clone()
            }
        }
    };

    let outcome = timeout(REFRESH_WAIT, running.wait_for(Option::is_some)).await;
    let outcome = outcome.ok().and_then(|outcome| outcome.ok()?.clone());
    let (mut state, now) = shared.lock();
    let member = &mut state.pool.members[index];
    if !matches!(outcome, Some(Ok(()))) {
        member.no_refresh_until = now.plus(RETRY_PAUSE);
    }
    match (usable(&member.login, now), outcome) {
        _ if member.login.is_revoked() => Err(failed(ErrorClass::Auth, Error::new(InvalidGrant))),
        (Some((access, _)), _) => Ok(access),
        (None, Some(Err(error))) => Err(error),
        (None, Some(Ok(()))) => Err(failed(
            ErrorClass::Auth,
            Error::new("the new token has expired already"),
        )),
        (None, None) => Err(failed(
            ErrorClass::Timeout,
            Error::new(format!("no token within {REFRESH_WAIT:?}")),
        )),
    }
}

fn failed(class: ErrorClass, cause: Error) -> Error {
    let error = LlmError::new(class, "cannot refresh the OAuth token");
    Error::new(error.with_transient(true).with_source(cause))
}

struct RefreshTask {
    profile: Arc<str>,
    shared: Arc<Shared>,
    index: usize,
    oauth: Arc<OAuth>,
    /// The generation to replace.
    stale: u64,
}

impl RefreshTask {
    async fn run(self) -> Result<(), Error> {
        let result = self.refresh().await;
        if let Err(error) = &result {
            tracing::warn!(
                target: LOG,
                profile = &*self.profile,
                error = format_args!("{error:#}"),
                "an OAuth refresh failed"
            );
        }
        result
    }

    async fn refresh(&self) -> Result<(), Error> {
        let lease = self.lease().await;
        let Some((login, lease)) = lease.map_err(|error| failed(ErrorClass::Unknown, error))?
        else {
            return Ok(());
        };
        let sent_at = self.shared.lock().1;
        let error = match self.request(&login).await {
            Ok(grant) => {
                self.save(login.renewed(grant, sent_at)).await;
                return Ok(());
            }
            Err(error) => error,
        };
        if error.find::<InvalidGrant>().is_some() {
            let (mut state, _) = self.shared.lock();
            let current = &mut state.pool.members[self.index].login;
            if current.generation == login.generation {
                current.set_revoked(true);
            }
        }
        let release = self.shared.update(self.index, |record, _| {
            let is_ours = record.refresh_lease == lease;
            if is_ours {
                record.refresh_lease = Timestamp::default();
            }
            is_ours
        });
        // The lease runs out by itself, and the next load writes a revocation.
        let _unreleased = release.await;
        Err(error)
    }

    /// Takes the lease on refreshing. `None` if another replica has refreshed or revoked the login
    /// meanwhile.
    async fn lease(&self) -> Result<Option<(Login, Timestamp)>, Error> {
        for _ in 0..=2 * LEASE.as_millis() / LEASE_POLL.as_millis() {
            let (mut won, mut needs_no_refresh) = (None, false);
            self.shared
                .update(self.index, |record, now| {
                    needs_no_refresh = self.needs_no_refresh(&record.login, now);
                    won = (!needs_no_refresh && record.refresh_lease <= now).then(|| {
                        record.refresh_lease = now.plus(LEASE);
                        (record.login.clone(), record.refresh_lease)
                    });
                    won.is_some()
                })
                .await?;
            if needs_no_refresh || won.is_some() {
                return Ok(won);
            }
            sleep(LEASE_POLL).await;
        }
        Err(Error::new("another replica keeps the lease on the refresh"))
    }

    fn needs_no_refresh(&self, login: &Login, now: Timestamp) -> bool {
        let is_fresh = login
            .tokens
            .as_ref()
            .is_some_and(|tokens| now < tokens.refresh_at);
        login.is_revoked() || (login.generation > self.stale && is_fresh)
    }

    async fn request(&self, login: &Login) -> Result<Grant, Error> {
        use ErrorClass::{Auth, Overloaded, RateLimit, Timeout, Unknown};
        let token = login
            .rotated_refresh_token()
            .map_or_else(|| self.oauth.refresh_token.clone(), RefreshToken);
        let secrets = Secrets::default().with(token.expose());
        let mut refresher = self.oauth.refresher.clone();
        let refreshing = catch_panic(call_ready(&mut refresher, token));
        let error = match timeout(REFRESH_LIMIT, refreshing).await {
            Ok(Ok(grant)) => return Ok(grant),
            Ok(Err(error)) => error,
            Err(late) => Error::new(late),
        };
        if error.find::<InvalidGrant>().is_some() {
            return Err(failed(Auth, Error::new(InvalidGrant)));
        }
        let class = ErrorClass::of(&error);
        let failure = Failure::new(error, class, &secrets);
        Err(match failure.class {
            Auth | Overloaded | RateLimit | Timeout => failure.into_error(),
            // Whatever went wrong, it was not the prompt or the model.
            _ => failed(Unknown, failure.error),
        })
    }

    /// Retries until the tokens are stored: the stored refresh token is spent, and another replica
    /// must not use it.
    async fn save(&self, renewed: Login) {
        let started = Instant::now();
        while started.elapsed() < SAVE_LIMIT {
            let saving = self.shared.update(self.index, |record, _| {
                record.login.merge(&renewed);
                record.refresh_lease = Timestamp::default();
                true
            });
            let Err(error) = saving.await else { return };
            tracing::error!(
                target: LOG,
                error = format_args!("{error:#}"),
                "the store failed to save new OAuth tokens"
            );
            sleep(SAVE_PAUSE).await;
        }
        // Keep the tokens in memory at least. The next load that succeeds writes them to the store.
        self.shared.lock().0.pool.members[self.index]
            .login
            .merge(&renewed);
    }
}
