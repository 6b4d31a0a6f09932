use std::sync::LazyLock;

use redis::Script;

/// The script that calls one of the functions in these files: a request gives its name and arguments.
fn script(flags: &str) -> Script {
    let functions = concat!(
        include_str!("common.lua"),
        include_str!("index.lua"),
        include_str!("inbox.lua"),
        include_str!("layers.lua"),
        include_str!("records.lua"),
        include_str!("chats.lua"),
    );
    let call = "return requests[ARGV[2]](unpack(ARGV, 3, math.min(#ARGV, 12)))";
    Script::new(&format!("#!lua{flags}\n{functions}{call}\n"))
}

/// For what brings new work, which a server that is out of memory refuses.
pub(super) static ADMIT: LazyLock<Script> = LazyLock::new(|| script(""));
/// For all else: work that has been taken must be able to finish, and so to free memory.
pub(super) static WORK: LazyLock<Script> = LazyLock::new(|| script(" flags=allow-oom"));
