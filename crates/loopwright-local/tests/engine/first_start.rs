//! Downloading and quantising, on good days and bad.

use std::net::TcpListener;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use loopwright_local::{Engine, Error, Progress, Source};
use serde_json::json;

use crate::mock_hub::{COMMIT, Fault, MockHub, REPO};
use crate::tiny::{Tiny, ask, flip_a_bit, load, refusal, reply};

fn on_hub() -> (Tiny, MockHub, Source) {
    let mut tiny = Tiny::scripted(&[b"Hello"]);
    let hub = MockHub::start(tiny.folder(), &[REPO]);
    tiny.options.hub.endpoint = hub.endpoint.clone();
    (tiny, hub, Source::Hub(REPO.into()))
}

fn assert_works(engine: Result<Engine, Error>) {
    assert_eq!(reply(&mut engine.unwrap(), &ask("Hi")).text, "Hello");
}

#[test]
fn a_model_is_downloaded_once_into_the_standard_cache() {
    let (mut tiny, hub, source) = on_hub();
    tiny.options.hub.token = Some("secret".into());
    assert!(!Engine::is_downloaded(&source, &tiny.options));
    assert!(hub.requests("").is_empty());

    let (mut downloaded, mut quantised) = (false, false);
    assert_works(Engine::load(&source, &tiny.options, &mut |progress| {
        match progress {
            Progress::Downloading { file, done, total } => {
                downloaded |= file == "model.safetensors" && done > 0 && done == total;
            }
            Progress::Quantising { done, total } => quantised = done == total,
            Progress::Waiting => {}
        }
        Continue(())
    }));
    assert!(downloaded && quantised);
    let repo = tiny.options.hub.cache.join("models--tiny--model");
    assert_eq!(fs::read_to_string(repo.join("refs/main")).unwrap(), COMMIT);
    assert!(hub.requests(" /tiny/").iter().all(|head| head.contains("bearer secret")));
    assert!(!hub.requests("/store/")[0].contains("secret"));
    assert!(!format!("{:?}", tiny.options).contains("secret"));

    // From here on, not even the original weights are needed.
    fs::remove_file(repo.join("snapshots").join(COMMIT).join("model.safetensors")).unwrap();
    let requests = hub.requests("").len();
    assert!(Engine::is_downloaded(&source, &tiny.options));
    assert_works(Engine::load(&source, &tiny.options, &mut |progress| panic!("{progress:?}")));
    assert_eq!(hub.requests("").len(), requests);
}

#[test]
fn a_broken_download_resumes_or_starts_over_as_the_server_allows() {
    for fault in [Fault::None, Fault::IgnoreRange] {
        let (tiny, hub, source) = on_hub();
        hub.set(Fault::BreakOff(1000));
        assert!(refusal(&source, &tiny.options).contains("run again to resume"));
        assert!(!Engine::is_downloaded(&source, &tiny.options));
        hub.set(fault);
        assert_works(load(&source, &tiny.options));
        assert!(hub.requests("/store/").last().unwrap().contains("range: bytes=4000-"));
    }
}

#[test]
fn a_corrupt_download_is_not_kept() {
    let (tiny, hub, source) = on_hub();
    hub.set(Fault::Corrupt);
    assert!(refusal(&source, &tiny.options).contains("arrived damaged"));
    hub.set(Fault::None);
    assert_works(load(&source, &tiny.options));
}

#[test]
fn a_stalled_download_can_be_cancelled_and_otherwise_times_out() {
    let (mut tiny, hub, source) = on_hub();
    hub.set(Fault::Stall);
    let stalled = || !hub.requests("/store/").is_empty();
    let result = Engine::load(&source, &tiny.options, &mut |_| if stalled() { Break(()) } else { Continue(()) });
    assert!(matches!(result, Err(Error::Cancelled)));

    tiny.options.hub.timeout = Duration::from_millis(300);
    assert!(matches!(load(&source, &tiny.options), Err(Error::Network(_))));
}

#[test]
fn of_two_first_starts_one_works_and_the_other_waits() {
    let (tiny, hub, source) = on_hub();
    let (is_quantising, wait_for_first) = mpsc::channel();
    let (is_waiting, wait_for_second) = mpsc::channel();
    let (source, options) = (&source, &tiny.options);
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut pause = Some((is_quantising, wait_for_second));
            assert_works(Engine::load(source, options, &mut |progress| {
                if let Some((tell, wait)) = pause.take_if(|_| matches!(progress, Progress::Quantising { .. })) {
                    tell.send(()).unwrap();
                    wait.recv_timeout(Duration::from_secs(60)).unwrap();
                }
                Continue(())
            }));
        });
        wait_for_first.recv().unwrap();
        assert_works(Engine::load(source, options, &mut |progress| {
            assert_eq!(progress, Progress::Waiting);
            let _ = is_waiting.send(());
            Continue(())
        }));
    });
    assert_eq!(hub.requests("/store/").len(), 1);
}

#[test]
fn first_starts_that_race_download_the_weights_once() {
    let (tiny, hub, source) = on_hub();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_works(load(&source, &tiny.options)));
        }
    });
    assert_eq!(hub.requests("/store/").len(), 1);
}

#[test]
fn an_interrupted_or_damaged_quantisation_is_done_again() {
    let tiny = Tiny::scripted(&[b"Hello"]);
    let cancelled = Engine::load(&tiny.source(), &tiny.options, &mut |_| Break(()));
    assert!(matches!(cancelled, Err(Error::Cancelled)));
    assert!(tiny.files(".weights").is_empty() && tiny.files(".partial").is_empty());

    // What a killed process leaves behind.
    fs::write(tiny.files(".lock")[0].with_extension("partial"), "half").unwrap();
    assert_works(Ok(tiny.load()));
    let file = &tiny.files(".weights")[0];
    let intact = fs::read(file).unwrap();
    for len in [0, 1000, intact.len()] {
        if len == intact.len() {
            flip_a_bit(file);
        } else {
            fs::write(file, &intact[..len]).unwrap();
        }
        assert_works(Ok(tiny.load()));
        assert!(fs::read(file).unwrap() == intact);
    }
    assert!(tiny.files(".partial").is_empty());
}

#[test]
fn new_weights_in_a_folder_replace_the_quantised_ones() {
    let tiny = Tiny::scripted(&[b"a"]);
    assert_eq!(reply(&mut tiny.load(), &ask("Hi")).text, "a");
    tiny.write("model.safetensors", fs::read(Tiny::scripted(&[b"b"]).folder().join("model.safetensors")).unwrap());
    assert_eq!(reply(&mut tiny.load(), &ask("Hi")).text, "b");
    assert_eq!(tiny.files(".weights").len(), 1);
}

#[test]
fn shards_are_found_through_their_index_and_only_in_the_repository() {
    let (tiny, _hub, source) = on_hub();
    fs::rename(tiny.folder().join("model.safetensors"), tiny.folder().join("one.safetensors")).unwrap();
    let index = |name| json!({"weight_map": {"lm_head.weight": name}}).to_string();
    tiny.write("model.safetensors.index.json", index("one.safetensors"));
    assert_works(load(&source, &tiny.options));
    tiny.write("model.safetensors.index.json", index("../one.safetensors"));
    assert!(refusal(&tiny.source(), &tiny.options).contains("no plain file name"));
}

#[test]
fn an_unsupported_model_is_refused_before_its_weights_are_downloaded() {
    let cases = [
        ("model_type", json!("gpt2"), "family \"gpt2\""),
        ("rope_scaling", json!({"rope_type": "yarn"}), "yarn"),
        ("attention_bias", json!(true), "attention_bias"),
        ("num_attention_heads", json!(0), "sizes do not fit"),
    ];
    for (key, value, expected) in cases {
        let (tiny, hub, source) = on_hub();
        tiny.configure(key, value);
        assert!(refusal(&source, &tiny.options).contains(expected));
        assert!(hub.requests("safetensors").is_empty());
    }
}

#[test]
fn a_model_that_is_not_there_is_one_clear_line() {
    let (mut tiny, hub, source) = on_hub();
    assert!(refusal(&Source::Hub("no/such".into()), &tiny.options).contains("check the name"));
    assert!(refusal(&Source::Hub("../..".into()), &tiny.options).contains("owner/name"));
    assert!(refusal(&Source::Folder(tiny.folder().join("no")), &tiny.options).contains("no folder"));
    assert!(refusal(&Source::Folder(tiny.home.path().into()), &tiny.options).contains("no config.json"));

    tiny.options.hub.offline = true;
    assert!(refusal(&source, &tiny.options).contains("HF_HUB_OFFLINE"));
    assert!(hub.requests(REPO).is_empty());

    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    tiny.options.hub.endpoint = format!("http://{}", hangs_up.local_addr().unwrap());
    tiny.options.hub.offline = false;
    thread::spawn(move || hangs_up.incoming().for_each(drop));
    assert!(refusal(&source, &tiny.options).contains("cannot reach"));
}

#[test]
fn a_damaged_model_file_is_named() {
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
        let tiny = Tiny::scripted(&[]);
        let intact = fs::read(tiny.folder().join(name)).unwrap();
        for len in [0, intact.len() / 2] {
            tiny.write(name, &intact[..len]);
            assert!(refusal(&tiny.source(), &tiny.options).contains(&format!("{name} is damaged")));
        }
    }
    let tiny = Tiny::scripted(&[]);
    tiny.configure("intermediate_size", json!(512));
    assert!(refusal(&tiny.source(), &tiny.options).contains("does not fit the model's settings"));
}

#[test]
fn what_a_user_types_is_a_repository_a_file_or_a_folder() {
    assert_eq!(Source::parse("owner/model-1.5"), Source::Hub("owner/model-1.5".into()));
    assert_eq!(Source::parse("hf.co/owner/model:one.gguf"), Source::Hub("owner/model:one.gguf".into()));
    for file in ["model.gguf", "models/one.GGUF", "src/lib.rs"] {
        assert_eq!(Source::parse(file), Source::File(std::path::absolute(file).unwrap()));
    }
    // The last one exists, seen from where tests run.
    for folder in ["./owner/model", "/models/one", "../one", "model", "a/b/c", "tests/engine"] {
        assert_eq!(Source::parse(folder), Source::Folder(folder.into()));
    }
}
