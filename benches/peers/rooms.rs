//! Posting and reading in a room of 100,000 messages, as whole commands and in the console.

use crate::measure::{Table, median, time, time_command};
use crate::workspace::{Tool, Workspace};

const MESSAGES: usize = 100_000;
const AGENTS: [&str; 3] = ["ann", "bob", "cat"];

/// A tenth of them from the person. The hourly limits have 900 turns to count.
const HISTORY: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
    INSERT INTO room_posts (room, kind, author, text, at)
    SELECT 'team', iif(n % 10, 'agent', 'person'), iif(n % 10, 'ann', 'you'), hex(randomblob(150)), (unixepoch() - 4 * (100000 - n)) * 1000 FROM numbers;
    INSERT INTO errands (agent, cause, place, input, chain, depth, status, created_at, not_before)
    SELECT author, 'room', room, id, id / 10, 1, 'answered', at, at FROM room_posts";

pub fn rooms(table: &Table) {
    let workspace = Workspace::new(Tool::Dorkos, 20, 0);
    for agent in AGENTS {
        time_command(workspace.command(&["agent", "create", agent]));
    }
    time_command(workspace.command(&["room", "list"]));
    let records = rusqlite::Connection::open(workspace.home().join(".dork/state.db")).unwrap();
    records.execute_batch(HISTORY).unwrap();
    records.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let measure = |work: &str, args: &[&str]| {
        let once = |_| {
            // So that each post has its turns to queue. No daemon runs, which would start them.
            records
                .execute("DELETE FROM errands WHERE status IN ('queued', 'running')", [])
                .unwrap();
            time_command(workspace.command(args))
        };
        table.row(
            &format!("Room: {work}"),
            MESSAGES,
            "ms",
            median((0..21).map(once)).unwrap(),
            None,
        );
    };
    measure("post", &["room", "post", "team", "Good morning."]);
    measure("post, for three agents", &["room", "post", "team", "@ann @bob @cat Any news?"]);
    measure("read the latest 50", &["room", "read", "team"]);

    records.execute("DELETE FROM errands WHERE status IN ('queued', 'running')", []).unwrap();
    let (_daemon, browser): (_, ureq::Agent) =
        (workspace.daemon(), dorkos::web::client().build().into());
    let console = "http://127.0.0.1:4242";
    let post = || {
        browser
            .post(format!("{console}/api/rooms/team/posts"))
            .header("origin", console)
            .send(r#"{"text": "Good morning."}"#)
    };
    let page = || browser.get(format!("{console}/rooms/team")).call();
    for (work, request) in [("post, in the console", &post as &dyn Fn() -> _), ("its page", &page)]
    {
        let once = |_| {
            time(|| {
                let mut answer = request().unwrap();
                assert_eq!(answer.status(), 200);
                answer.body_mut().read_to_string().unwrap();
            })
        };
        table.row(
            &format!("Room: {work}"),
            MESSAGES,
            "ms",
            median((0..21).map(once)).unwrap(),
            None,
        );
    }
}
