use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use loopwright::replica::{Depot, Mirror};

#[derive(Default)]
struct Shared(Mutex<HashMap<String, Vec<u8>>>);

impl Depot for Shared {
    fn get(&self, name: &str) -> std::io::Result<Vec<u8>> {
        Ok(self.0.lock().unwrap()[name].clone())
    }

    fn put(&self, name: &str, content: Vec<u8>) -> std::io::Result<()> {
        self.0.lock().unwrap().insert(name.to_owned(), content);
        Ok(())
    }
}

fn shell(folder: &Path, script: &str) -> String {
    let output = std::process::Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_folder_follows_from_one_mirror_to_another_and_back() {
    let (root, depot) = (tempfile::tempdir().unwrap(), Shared::default());
    let folders = ["a", "b"].map(|name| root.path().join(name));
    let mut mirrors = folders.each_ref().map(|folder| Mirror::new(folder, folder.with_extension("db")).unwrap());
    let changes = [
        "git init -q; mkdir -p d/e; echo 1 > d/e/f; echo 2 > g; ln -s g link; echo '*' > .gitignore",
        "rm -r d; echo 3 > d; rm g; mkdir g; chmod +x d",
        "rm link; mkdir link; echo 4 > link/h; rmdir g; ln -s .. g",
        "rm -rf .git g; mkdir g; echo 5 > g/i",
    ];
    let listing = |folder| {
        shell(
            folder,
            "find . -mindepth 1 -exec ls -ld {} + | cut -c1-10 | sort; find . -type f -exec cksum {} + | sort",
        )
    };
    for (turn, change) in changes.iter().enumerate() {
        let (from, to) = (turn % 2, 1 - turn % 2);
        shell(&folders[from], change);
        shell(&folders[to], "echo left over > stray");
        let version = mirrors[from].send(&depot).unwrap();
        mirrors[to].fetch(Some(&version), &depot).unwrap();
        assert_eq!(listing(&folders[to]), listing(&folders[from]), "{change}");
    }
    shell(&folders[0], "echo KEY=private-words > .env");
    mirrors[0].send(&depot).unwrap();
    assert!(
        depot.0.lock().unwrap().values().all(|content| !String::from_utf8_lossy(content).contains("private-words"))
    );
}
