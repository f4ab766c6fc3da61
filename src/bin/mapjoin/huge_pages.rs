//! Disables transparent huge pages under a small memory limit. This is the shell's only
//! platform-specific code.

/// Below this memory limit, huge page fragmentation is a large fraction of the limit.
const MIN_LIMIT_FOR_HUGE_PAGES: usize = 512 << 20;

/// The allocator requests 2 MiB pages, which are faster, but one live byte keeps a whole page
/// resident.
pub fn configure_huge_pages(memory_limit: usize) {
    if memory_limit < MIN_LIMIT_FOR_HUGE_PAGES {
        disable_huge_pages();
    }
}

#[cfg(target_os = "linux")]
fn disable_huge_pages() {
    // Failure only increases memory use, so it is ignored.
    let _ = nix::sys::prctl::set_thp_disable(true);
}

/// Other systems use huge pages only on explicit request.
#[cfg(not(target_os = "linux"))]
fn disable_huge_pages() {}
