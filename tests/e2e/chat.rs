//! `dorkos chat`, with a script in the person's place.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use dorkos::agent::{Found, chat};
use dorkos::context::{Clock, Context, Home};
use dorkos::policy::Actor;
use dorkos::runtime::event::Event;
use dorkos::runtime::{Access, Engine, Host, Question, Session, Setup};
use dorkos::settings::{Environment, Inputs, Settings};
use dorkos::spec::agent::RuntimeId;
use dorkos::spec::config::TrustStop;
use dorkos::store::Store;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::model::{agent_processes, on_every_runtime, project_on, shell, shell_outside_sandbox};
use crate::support::{World, finish, wait_for};

on_every_runtime!(
    an_answer_arrives_in_pieces_before_it_is_whole,
    a_chat_asks_first,
    autonomy_needs_a_yes_once_and_then_never_asks,
    a_chat_stays_warm_takes_edits_and_resumes,
    a_chat_reports_a_rejected_key,
    ctrl_c_ends_what_a_chat_started
);

struct Chat {
    child: Child,
    screen: PathBuf,
}

impl Chat {
    fn open(world: &World, args: &[&str]) -> Self {
        let screen = world.root.join("screen.txt");
        let file = File::create(&screen).unwrap();
        let mut command = world.dorkos(&[&["chat"], args].concat());
        command.stdin(Stdio::piped()).stdout(file.try_clone().unwrap()).stderr(file);
        Self { child: command.spawn().unwrap(), screen }
    }

    fn screen(&self) -> String {
        fs::read_to_string(&self.screen).unwrap()
    }

    /// Types a line and waits for what should follow.
    #[track_caller]
    fn say(&mut self, line: &str, answer: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        wait_for(answer, 60, || self.screen().contains(answer).then_some(()));
    }

    /// Ctrl-D. Returns all that was shown.
    #[track_caller]
    fn end(mut self) -> String {
        assert!(self.child.wait().unwrap().success());
        self.screen()
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let _ = writeln!(std::io::stderr(), "the chat showed:\n{}", self.screen());
        }
    }
}

fn a_chat_asks_first(runtime: RuntimeId) {
    let make = |file| shell_outside_sandbox(runtime, &format!("git config --file {file} a.b c"));
    let replies =
        json!([make("wanted"), {"text": "Made it."}, make("unwanted"), {"text": "Left it."}]);
    let (world, _model) = project_on(runtime, replies);
    let mut chat = Chat::open(&world, &[]);
    chat.say("Make one.", "Allow Bash: git config --file wanted a.b c");
    assert!(!world.path("wanted").exists());
    chat.say("y", "Made it.\n");
    chat.say("Make another.", "Allow Bash: git config --file unwanted a.b c");
    chat.say("n", "Left it.\n");
    let screen = chat.end();

    assert!(world.path("wanted").exists() && !world.path("unwanted").exists());
    assert_eq!(screen.matches("Made it.").count(), 1, "{screen}");
    assert!(screen.contains("· Bash(git config --file wanted a.b c)"), "{screen}");
    assert_eq!(agent_processes(&world), [""; 0]);
}

fn autonomy_needs_a_yes_once_and_then_never_asks(runtime: RuntimeId) {
    let replies =
        json!([shell(runtime, "git config --file ../outside a.b c"), {"text": "Made it."}]);
    let (mut world, _model) = project_on(runtime, replies);
    crate::model::allow_autonomy_to_root(&mut world);
    world.run(&["chat", "--trust", "autonomy"]).exits(1).says("acknowledge-autonomy");
    world.ok(&["config", "acknowledge-autonomy"]);
    let mut chat = Chat::open(&world, &["--trust", "autonomy"]);
    chat.say("Make one.", "Made it.\n");
    assert!(!chat.end().contains("Allow") && world.path("../outside").exists());
}

#[test]
fn an_agent_is_let_go_when_it_is_least_recently_used_or_quiet_for_five_minutes() {
    let (world, _model) = project_on(RuntimeId::ClaudeCode, json!([]));
    world.ok(&["config", "set", "runtimes.claudeCode.maxWarmProcesses", "2"]);
    let time = Arc::new(Mutex::new(Timestamp::now()));
    let read = Arc::clone(&time);
    let ctx = context(&world, Clock(Arc::new(move || *read.lock().unwrap())));
    let pass = |seconds| *time.lock().unwrap() += jiff::SignedDuration::from_secs(seconds);
    let (store, agent) = (Store::open(&ctx).unwrap(), Found::at(&ctx, &world.project));
    let begin =
        || chat::Chat::begin(&ctx, &store, Actor::Person, &agent, &Default::default(), None);
    let mut chats = [(); 3].map(|()| begin().unwrap());
    for index in [0, 1, 0, 2] {
        pass(1);
        chats[index].send("Hello.", &mut Listener(Vec::new())).unwrap();
    }
    for (seconds, warm) in [(0, [true, false, true]), (299, [false, false, true]), (1, [false; 3])]
    {
        pass(seconds);
        chats.iter_mut().for_each(|chat| chat.rest().unwrap());
        assert_eq!(chats.each_ref().map(chat::Chat::is_warm), warm);
    }
    assert_eq!(agent_processes(&world), [""; 0]);
}

fn a_chat_stays_warm_takes_edits_and_resumes(runtime: RuntimeId) {
    let replies = ["ONE", "TWO", "THREE", "FOUR"].map(|n| json!({"text": format!("ANSWER-{n}")}));
    let (world, model) = project_on(runtime, json!(replies));
    // It is written each time that the CLI is started.
    let started = || world.home("chats/1/system-prompt.md").metadata().unwrap().modified().unwrap();
    let mut chat = Chat::open(&world, &[]);
    chat.say("First.", "ANSWER-ONE\n");
    let first_start = started();
    chat.say("Second.", "ANSWER-TWO\n");
    assert_eq!(started(), first_start);

    world.write(".dork/SOUL.md", "NEWER-MARK\n");
    chat.say("THIRD-MESSAGE", "ANSWER-THREE\n");
    let third = model.requests_with("THIRD-MESSAGE").pop().unwrap().to_string();
    assert!(third.contains("NEWER-MARK") && third.contains("ANSWER-TWO"));
    assert!(chat.end().contains("dorkos chat --resume 1"));
    assert_eq!(agent_processes(&world), [""; 0]);

    let mut chat = Chat::open(&world, &["--resume"]);
    chat.say("FOURTH-MESSAGE", "ANSWER-FOUR\n");
    assert!(!chat.end().contains("ANSWER-THREE"));
    let fourth = model.requests_with("FOURTH-MESSAGE").pop().unwrap().to_string();
    assert!(fourth.contains("ANSWER-ONE") && fourth.contains("ANSWER-THREE"));
}

fn a_chat_reports_a_rejected_key(runtime: RuntimeId) {
    let (world, _model) =
        project_on(runtime, json!(vec![json!({"status": 401, "text": "bad key"}); 20]));
    world.write("../input.txt", "Hello.\n");
    let input = File::open(world.root.join("input.txt")).unwrap();
    finish(world.dorkos(&["chat"]).stdin(input)).exits(1).says("key");
    assert_eq!(agent_processes(&world), [""; 0]);
}

fn ctrl_c_ends_what_a_chat_started(runtime: RuntimeId) {
    let command = shell_outside_sandbox(runtime, "sh -c 'tail -f .dork/SOUL.md'");
    let (world, _model) = project_on(runtime, json!([command, {"delay": 600, "text": "Late."}]));
    let mut chat = Chat::open(&world, &[]);
    chat.say("Watch it.", "Allow Bash");
    chat.say("y", "· Bash(sh -c");
    wait_for("the command runs", 60, || {
        agent_processes(&world).into_iter().find(|line| line.starts_with("tail -f"))
    });
    kill_process(Pid::from_child(&chat.child), Signal::INT).unwrap();
    assert_eq!(chat.child.wait().unwrap().code(), Some(1));
    assert!(chat.screen().contains("Stopped."));
    assert_eq!(agent_processes(&world), [""; 0]);
}

fn context(world: &World, clock: Clock) -> Context {
    let env: Environment = world.env.iter().map(|(name, value)| (&**name, &**value)).collect();
    let home = Home::locate(&env).unwrap();
    Context {
        settings: Settings::load(&home, Inputs { env, ..Inputs::default() }).unwrap().into(),
        home,
        clock,
        program: Path::new(env!("CARGO_BIN_EXE_dorkos")).into(),
        is_daemon: false,
    }
}

/// Keeps what the agent says.
struct Listener(Vec<Event>);

impl Host for Listener {
    type Stop = ();

    fn observe(&mut self, event: &Event) {
        if matches!(event, Event::Delta { .. } | Event::Text { .. }) {
            self.0.push(event.clone());
        }
    }

    fn allows(&mut self, _: &Question<'_>) -> bool {
        false
    }

    fn should_stop(&mut self, _: &dorkos::runtime::Details) -> Option<()> {
        None
    }
}

/// Through the library, since a streamed answer and a whole one look the same on the screen.
fn an_answer_arrives_in_pieces_before_it_is_whole(runtime: RuntimeId) {
    let (world, _model) = project_on(runtime, json!([]));
    let ctx = context(&world, Clock::system());
    let setup = Setup {
        outsider: None,
        committer: None,
        transcript: world.root.clone(),
        engine: Engine { runtime, model: None, effort: None, account: None, withheld: Vec::new() },
        access: Access::for_chat(TrustStop::Ask),
        folder: world.project.clone(),
        system_prompt: "Be brief.".into(),
        servers: Default::default(),
        attended: true,
        resume: None,
        token: format!("streaming-{runtime}"),
        records: world.root.clone(),
    };
    let mut heard = Listener(Vec::new());
    Session::open(&ctx, setup).unwrap().turn("Hello.", &mut heard).unwrap();
    assert_eq!(
        heard.0,
        [Event::Delta { text: "Done.".into() }, Event::Text { text: "Done.".into() }]
    );
}
