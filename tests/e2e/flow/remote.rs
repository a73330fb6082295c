//! The GitHub and Linear trackers, against stand-ins.
