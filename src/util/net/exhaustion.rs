//! Tells a process that has run out of descriptors or memory from a server that is down.

use std::{fs::File, io};

use crate::message::Error;

/// `ENFILE` and `EMFILE`, or `WSAEMFILE`.
const NO_DESCRIPTORS: &[i32] = if cfg!(windows) { &[10024] } else { &[23, 24] };

/// `ENOBUFS`.
const NO_BUFFERS: i32 = if cfg!(windows) {
    10055
} else if cfg!(any(target_os = "linux", target_os = "android")) {
    105
} else {
    55
};

/// With fewer descriptors than this free now, there may have been none a moment ago.
const HEADROOM: usize = 16;

/// The errors of the operating system among the causes.
fn system_errors(error: &Error) -> impl Iterator<Item = (i32, io::ErrorKind)> {
    error.chain().filter_map(|cause| {
        let cause = cause.downcast_ref::<io::Error>()?;
        // `source` skips the error that an `io::Error` wraps.
        let inner = cause.get_ref().and_then(|inner| inner.downcast_ref());
        let cause = inner.unwrap_or(cause);
        Some((cause.raw_os_error()?, cause.kind()))
    })
}

pub(super) fn lacks_descriptor(error: &Error) -> bool {
    system_errors(error).any(|(code, _)| NO_DESCRIPTORS.contains(&code))
}

/// Whether the process had run out of something. `is_connect` says that no connection was made.
pub(super) fn is_exhausted(error: &Error, is_connect: bool) -> bool {
    match system_errors(error).last() {
        Some((code, kind)) => {
            NO_DESCRIPTORS.contains(&code)
                || code == NO_BUFFERS
                || kind == io::ErrorKind::OutOfMemory
        }
        // A resolver that cannot open a socket says only that it does not know the name.
        None => is_connect && is_short_of_descriptors(),
    }
}

fn is_short_of_descriptors() -> bool {
    let opened: io::Result<Vec<_>> = (0..HEADROOM).map(|_| File::open("/dev/null")).collect();
    opened.is_err_and(|error| lacks_descriptor(&Error::new(error)))
}
