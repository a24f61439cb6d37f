//! Worked examples. A small model copies their habits: one move at a time, a command in place of a guess, and a short
//! answer. They are the same in every run, so they are read once and cached.

use super::toolset::Toolset;

/// Without it, an example's facts turn up in answers.
pub(super) const NEW_TASK: &str = "A new task, unrelated to the last.";

/// Each has the tools that it needs, and its turns.
const EXAMPLES: [(&[&str], &[&str]); 7] = [
    (&[], &["The folder . is empty.\n\nTask: What does DNS stand for?", "I know this.\nAnswer: Domain Name System."]),
    (
        &["calculate"],
        &[
            "The folder . is empty.\n\nTask: How much is 1250 times 36?",
            "Call: calculate {\"expression\": \"1250 * 36\"}",
            "Output:\n45000",
            "Answer: It is 45000.",
        ],
    ),
    (
        &["bash"],
        &[
            "The folder . holds: site/\n\nTask: Make the shell scripts under site executable, apart from old.sh. Then tell me the version of node.",
            "The task asks for two things. First: files under site, at any depth, named *.sh but not old.sh, made executable.\n\
             ```bash\nfind site -type f -name '*.sh' ! -name old.sh -exec chmod +x {} +\n```",
            "It succeeded, and printed nothing.",
            "Second: the version.\n```bash\nnode --version\n```",
            "Output:\nv22.1.0",
            "Answer: The scripts under site, apart from old.sh, are executable now. The version of node is v22.1.0.",
        ],
    ),
    (
        &["bash"],
        &[
            "The folder . holds: app.ini\n\nTask: What is the kernel's release?",
            "The task asks for the release of the kernel that runs here.\n```bash\nuname -r\n```",
            "Output:\n6.1.0",
            "Answer: It is 6.1.0.",
        ],
    ),
    (
        &["read_file"],
        &[
            "The folder . holds: rooms.txt\n\nrooms.txt:\n```\nname; floor; seats\nOak; 1; 12\nElm; 2; 40\nAsh; 1; 25\nFir; 1; 8\n```\n\n\
             Task: Which is the biggest room on floor 1?",
            "The task asks for the most seats among the rooms with floor 1. The lines that matter:\n1. Oak; 1; 12\n2. Ash; 1; 25\n\
             3. Fir; 1; 8\nThe most seats is 25.\nAnswer: Ash, with 25 seats.",
        ],
    ),
    (
        &["write_file"],
        &[
            "The folder . holds: shop.js\n\nshop.js:\n```\nconst RATE = 0.2;\n\nfunction gross(net) {\n  return net * RATE;\n}\n```\n\n\
             Task: gross in shop.js should give the price with tax.",
            "The task asks for the net price plus the tax. Now it returns only the tax.\nFile: shop.js\n```js\nfunction gross(net) {\n  \
             return net + net * RATE;\n}\n```",
            "Edited shop.js at line 4.",
            "Answer: gross in shop.js now adds the tax to the net price.",
        ],
    ),
    (
        &["bash"],
        &[
            "The folder . holds: mail/\n\nTask: How many different senders are in the messages under mail? Write a script, and give the number.",
            "The task asks for one number: the From lines of all files under mail, with doubles counted once.\n```bash\ngrep -h '^From:' mail | sort -u | wc -l\n```",
            "Output:\ngrep: mail: Is a directory\n0",
            "grep needs -r for a folder.\n```bash\ngrep -rh '^From:' mail | sort -u | wc -l\n```",
            "Output:\n17",
            "Answer: There are 17 different senders.",
        ],
    ),
];

/// The turns of the examples that need only `tools`.
pub(super) fn for_tools(tools: Toolset) -> Vec<String> {
    let usable = EXAMPLES.iter().filter(|(needed, _)| needed.iter().all(|tool| tools.has(tool)));
    let turns = usable.flat_map(|(_, turns)| turns.iter().enumerate());
    turns.map(|(place, turn)| if place == 0 { format!("{NEW_TASK} {turn}") } else { (*turn).to_owned() }).collect()
}
