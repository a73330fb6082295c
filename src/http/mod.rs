//! The console and its JSON API, served by the daemon.
//!
//! Every request passes the `gate`, which says who is asking, and then the one table of `route`s,
//! which says what they are asking for. `pages` only render what `api` answers, and their forms
//! call it too, so each operation is written once.

mod a2a;
mod api;
mod assets;
mod events;
mod frame;
mod gate;
mod listen;
mod openapi;
mod pages;
mod peer;
mod route;
mod tunnel;

use std::sync::LazyLock;

use anyhow::Result;

pub use self::listen::check_start;
pub use self::route::{Access, Route};
use crate::daemon::Handle;

pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    [pages::routes, api::routes, a2a::routes, frame::routes, assets::routes]
        .into_iter()
        .flat_map(|part| part())
        .collect()
});

/// Closes the console and its tunnel when dropped.
pub struct Running {
    stop: Option<tokio::sync::oneshot::Sender<()>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(std::thread::JoinHandle::join);
    }
}

/// Returns once it is listening. A browser is opened only for a person at a terminal.
pub fn start(daemon: Handle, is_at_terminal: bool) -> Result<Running> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(32)
        .build()?;
    let (mut listeners, ctx) = (listen::Listeners::new(daemon.clone()), daemon.ctx());
    runtime.block_on(listeners.follow(&ctx));
    if let Some(url) =
        daemon.info().console.url.filter(|_| is_at_terminal && ctx.config().server.open)
    {
        crate::notice::open_browser(&ctx, &url);
    }
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let serve = move || {
        runtime.block_on(async {
            tokio::select! {
                _ = stopped => {}
                () = listeners.keep_following() => {}
            }
        });
        drop(listeners);
        runtime.shutdown_background();
    };
    Ok(Running { stop: Some(stop), thread: Some(std::thread::Builder::new().spawn(serve)?) })
}
