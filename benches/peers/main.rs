//! Times whole dorkos processes beside those of its peers. `benches/run` installs the peers and
//! starts this with no network.

mod connections;
mod console;
mod flow;
mod guard;
mod measure;
#[expect(unused, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/e2e/model.rs"]
mod model;
mod rooms;
mod scale;
mod schedules;
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod sync;
mod turns;
mod watch;
mod workspace;

use measure::Table;

const SIZES: [usize; 3] = [20, 200, 2000];

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let named: Vec<_> = args.iter().filter(|arg| !arg.starts_with("--")).collect();
    let table = Table::start(args.iter().any(|arg| arg == "--quick"));
    let groups = [
        ("sync", sync::sync as fn(&Table)),
        ("validate", sync::validate),
        ("watch", watch::watch),
        ("guard", guard::guard),
        ("flow", flow::next),
        ("schedules", schedules::schedules),
        ("turns", turns::turns),
        ("scale", scale::scale),
        ("console", console::pages),
        ("rooms", rooms::rooms),
        ("connections", connections::gateway),
    ];
    for (_, run) in groups
        .iter()
        .filter(|(name, _)| named.is_empty() || named.iter().any(|wanted| wanted == name))
    {
        run(&table);
    }
}
