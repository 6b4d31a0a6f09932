//! The signals that end the gateway.

#[cfg(unix)]
pub use self::unix::Signals;
#[cfg(windows)]
pub use self::windows::Signals;

#[cfg(unix)]
mod unix {
    use std::{
        fs,
        io::{self, IsTerminal},
    };

    use futures::future::OptionFuture;
    use tokio::signal::unix::{Signal, SignalKind, signal};

    pub struct Signals {
        interrupt: Signal,
        terminate: Signal,
        hangup: Option<Signal>,
    }

    impl Signals {
        pub fn new() -> io::Result<Self> {
            let hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup()));
            Ok(Self {
                interrupt: signal(SignalKind::interrupt())?,
                terminate: signal(SignalKind::terminate())?,
                hangup: hangup.transpose()?,
            })
        }

        /// Only the first can be a SIGHUP. A terminal that closes may send two, and nobody asks by
        /// that for the turns to be cut off.
        pub async fn next(&mut self) {
            let mut hangup = self.hangup.take();
            tokio::select! {
                _ = self.interrupt.recv() => {}
                _ = self.terminate.recv() => {}
                Some(_) = OptionFuture::from(hangup.as_mut().map(Signal::recv)) => {}
            }
        }
    }

    /// A handler would undo `nohup`. Without Linux's report, `nohup` shows by the lack of a terminal.
    fn is_hangup_ignored() -> bool {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
            Some(ignored) => ignored & 1 == 1,
            None => !io::stdout().is_terminal() && !io::stderr().is_terminal(),
        }
    }
}

#[cfg(windows)]
mod windows {
    pub struct Signals(tokio::signal::windows::CtrlC);

    impl Signals {
        pub fn new() -> std::io::Result<Self> {
            tokio::signal::windows::ctrl_c().map(Self)
        }

        pub async fn next(&mut self) {
            self.0.recv().await;
        }
    }
}
