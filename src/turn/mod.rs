//! How layers cooperate without knowing of each other.
//!
//! Every request carries the [`Turn`] of its message. Our layers use nothing else to work together,
//! so a layer of yours can do all that they do.
//!
//! | A layer can | With |
//! | --- | --- |
//! | leave a typed note for another | [`Turn::insert`], [`Turn::get`] |
//! | say a line that the config can reword | [`Turn::say`] |
//! | save, refund or clean up at the end | [`Turn::on_end`] |
//! | keep something from happening twice | [`Turn::mark_visible`], [`Turn::mark_effect`] |
//! | do paid work once, through retries and crashes | [`Turn::save_checkpoint`], [`Turn::is_resumed`] |
//! | call the model several times, with failover in each | [`Turn::child`] |
//! | run tools once, and have the history keep them | [`ToolLog`] |
//! | have a reply of several parts go on after a crash | [`Turn::mark_replayable`], [`Turn::is_continued`] |
//! | send something itself, after the words before it | [`Turn::parts_sent`] |
//! | let the model add nothing to what a tool has sent | [`Turn::mark_shown_by_tool`] |
//! | go on with another person's work, with their rights | [`OnBehalfOf`] |
//! | give a turn its own prompt, model and tools | [`Route`] |
//! | keep a wait of its own out of the model's time | [`WaitingTime`] |
//! | say that the model is down, and not only slow | [`ModelTrouble`] |
//! | have the files that it reads downloaded | [`FileReader`] |
//! | let the receiver acknowledge the message | [`Turn::acknowledge`] |
//! | take the place of Chunk, Deliver or Session | [`PieceSender`], [`TurnRun`], [`SessionControl`] |

mod annotation;
mod before_effect;
mod checkpoint;
mod delay;
mod detector;
mod end;
mod files;
mod handle;
mod journal;
mod lines;
mod merged;
mod offered_tools;
mod on_behalf;
mod record;
mod rerun;
mod route;
mod run;
mod sender;
mod session;
mod session_link;
mod shown_by_tool;
mod time_limit;
mod tool_log;
mod unsent;
mod values;
mod waiting;

pub use self::{
    annotation::{
        AskedModel, HelperModels, PacedRetry, Presentation, SentAs, ShownToGuests, StandingNotes,
        StoppedSomething,
    },
    delay::{DelayNotice, ModelTrouble, with_delay_notice},
    detector::InboxDetector,
    end::{Ended, Ending},
    files::{FetchedFiles, FilePlan, FileReader, FileReaderLink},
    handle::{InterruptGuard, ManagedTurn, Stopped, Turn},
    journal::{Journal, while_leased},
    merged::{MergedCall, MergedCallGuard},
    offered_tools::OfferedTools,
    on_behalf::OnBehalfOf,
    record::{PlannedPiece, Record, Step, Transcript},
    route::{ParentLookup, Route},
    run::TurnRun,
    sender::PieceSender,
    session::{SessionAction, SessionControl, SessionKey, SessionReport, SessionRequest, Totals},
    session_link::{SessionLink, needs_answer},
    time_limit::{TimeLimitExceeded, with_time_limit},
    tool_log::{CallState, ToolLog, ToolRound},
    unsent::UnsentParts,
    waiting::WaitingTime,
};
