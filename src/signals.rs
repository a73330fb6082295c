//! Catches Ctrl-C, TERM and a hang-up without losing one.
//!
//! signal-hook installs a signal's handler before it stores the first action, and drops what
//! arrives in between. So that registration is made with the signals blocked. A mask holds for
//! one thread only, which is why it has to come before any other thread starts.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use signal_hook::flag;
use signal_hook::iterator::Signals;

const STOPS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

static ENDS_PROCESS: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));

/// Calls `on_stop` at the first of the signals. The process must still have one thread.
pub fn on_stop(on_stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut signals = while_blocked(|| Signals::new(STOPS.map(|signal| signal as i32)))?;
    std::thread::spawn(move || signals.forever().next().map(|_| on_stop()));
    Ok(())
}

/// Makes a later [`stop_flag`] safe; until then the signals end the process as ever.
/// The process must still have one thread.
pub fn prepare() -> io::Result<()> {
    while_blocked(|| {
        STOPS.into_iter().try_for_each(|signal| {
            flag::register_conditional_default(signal as i32, Arc::clone(&ENDS_PROCESS)).map(drop)
        })
    })
}

/// A flag that the signals set, instead of ending the process.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::default();
    for signal in STOPS {
        flag::register(signal as i32, Arc::clone(&stop))?;
    }
    ENDS_PROCESS.store(false, Ordering::SeqCst);
    Ok(stop)
}

/// The mask is put back at once, since threads and children would inherit it.
fn while_blocked<T>(register: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = SigSet::from_iter(STOPS).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let registered = register();
    before.thread_set_mask()?;
    registered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_that_comes_before_its_action_is_kept_and_the_mask_is_put_back() {
        let (caught, mask) = (Arc::new(AtomicBool::new(false)), SigSet::thread_get_mask().unwrap());
        while_blocked(|| {
            nix::sys::signal::raise(Signal::SIGHUP)?;
            flag::register(Signal::SIGHUP as i32, Arc::clone(&caught))
        })
        .unwrap();
        assert!(caught.load(Ordering::SeqCst));
        assert_eq!(SigSet::thread_get_mask().unwrap(), mask);
    }
}
