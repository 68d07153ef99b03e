use std::process::Command;

use super::*;

fn cache_in(folder: &Path) -> DiskCache {
    DiskCache { folder: folder.join("cache"), limit: LIMIT }
}

/// Parts that can be told from their number alone.
fn parts(number: u8, len: usize) -> Vec<Vec<u8>> {
    vec![vec![number; len], vec![], vec![number]]
}

#[test]
fn any_damage_to_an_entry_is_a_miss_until_it_is_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path());
    let key = DiskKey::of(1);
    let other = DiskKey::of(2);
    assert_eq!(cache.get(key), None);
    cache.put(key, &parts(1, 9));
    cache.put(other, &parts(2, 9));
    let whole = fs::read(cache.path(key)).unwrap();
    let flipped = |at: usize| whole.iter().enumerate().map(|(k, byte)| byte ^ u8::from(k == at)).collect();
    let damaged = (0..whole.len()).flat_map(|at| [whole[..at].to_vec(), flipped(at)]);
    for bytes in damaged.chain([fs::read(cache.path(other)).unwrap(), [&whole[..], &[0; 8]].concat()]) {
        fs::write(cache.path(key), bytes).unwrap();
        assert_eq!(cache.get(key), None);
    }
    cache.put(key, &parts(1, 9));
    assert_eq!(cache.get(key), Some(parts(1, 9)));
}

#[test]
fn a_cache_that_cannot_be_written_only_misses() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path());
    let key = DiskKey::of(1);
    fs::write(&cache.folder, "a file is in the way").unwrap();
    cache.put(key, &parts(1, 9));
    assert_eq!(cache.get(key), None);
    fs::remove_file(&cache.folder).and_then(|()| fs::create_dir_all(cache.path(key))).unwrap();
    cache.put(key, &parts(1, 9));
    assert_eq!((cache.get(key), cache.entries().unwrap(), cache.bytes().unwrap()), (None, 0, 0));
}

#[test]
fn the_least_recently_used_go_first_and_other_files_never() {
    let folder = tempfile::tempdir().unwrap();
    let cache = DiskCache { limit: 3 * BLOCK, ..cache_in(folder.path()) };
    let age = |path: &Path, hours: u64| {
        let file = File::options().create(true).append(true).open(path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600 * hours)).unwrap();
    };
    for number in 0..3 {
        cache.put(DiskKey::of(number), &parts(number, 100));
        age(&cache.path(DiskKey::of(number)), 9 - u64::from(number));
    }
    let notes = cache.folder.join("notes.kernmill");
    let abandoned = cache.path(DiskKey::of(9u8)).with_added_extension("1.tmp");
    [&notes, &abandoned].into_iter().for_each(|path| age(path, 2));
    assert!(cache.get(DiskKey::of(0u8)).is_some());
    cache.put(DiskKey::of(3u8), &parts(3, 100));
    assert_eq!(
        [0u8, 1, 2, 3].map(|number| cache.path(DiskKey::of(number)).exists()),
        [true, false, true, true]
    );
    assert!(!abandoned.exists());
    cache.clear().unwrap();
    assert!(cache.entries().unwrap() == 0 && cache.bytes().unwrap() == 0 && notes.exists());
}

#[test]
fn writers_that_race_and_are_killed_never_leave_a_wrong_entry() {
    const LEN: usize = 1 << 18;
    if let Some(folder) = std::env::var_os("WRITER_FOLDER") {
        return (0..=255)
            .cycle()
            .take(100_000)
            .for_each(|number| cache_in(folder.as_ref()).put(DiskKey::of(0), &parts(number, LEN)));
    }
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path());
    let mut seen = false;
    let mut writer = Command::new(std::env::current_exe().unwrap());
    writer.arg("writers_that_race").env("WRITER_FOLDER", folder.path()).stdout(std::process::Stdio::null());
    for _ in 0..5 {
        let writers = [(); 2].map(|()| writer.spawn().unwrap());
        let mut hits = 0;
        while hits < 40 {
            let found = cache.get(DiskKey::of(0));
            assert!(found.as_ref().map_or(!seen, |found| *found == parts(found[2][0], LEN)));
            seen |= found.is_some();
            hits += u32::from(seen);
        }
        writers.into_iter().for_each(|mut writer| _ = writer.kill().and_then(|()| writer.wait()).unwrap());
    }
    assert!(cache.get(DiskKey::of(0)).is_some());
}
