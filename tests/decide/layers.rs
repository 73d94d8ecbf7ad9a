//! The shape of the source: imports point inward, and never go round in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Module = Vec<String>;

/// The text of each module under `src`, without comments and unit tests.
fn sources() -> BTreeMap<Module, String> {
    fn read(folder: &Path, module: &Module, all: &mut BTreeMap<Module, String>) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let is_root = matches!(name, "mod" | "lib");
            let module: Module =
                module.iter().cloned().chain((!is_root).then(|| name.into())).collect();
            if path.is_dir() {
                read(&path, &module, all);
            } else if path.extension().is_some_and(|it| it == "rs") && name != "tests" {
                let text = std::fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
                all.insert(module, lines.collect::<Vec<_>>().join("\n"));
            }
        }
    }
    let mut all = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut all);
    all
}

/// `a::{b, c::{d, e}}` as the paths `a::b`, `a::c::d` and `a::c::e`.
fn flatten(tree: &str) -> Vec<Module> {
    let (mut paths, mut path, mut depths) = (Vec::new(), Module::new(), vec![0]);
    for token in tree.split_inclusive(['{', '}', ',']) {
        let words = token
            .trim_end_matches(['{', '}', ','])
            .split("::")
            .filter_map(|it| it.split_whitespace().next());
        path.extend(words.map(String::from));
        if token.ends_with('{') {
            depths.push(path.len());
            continue;
        }
        paths.extend((path.len() > *depths.last().unwrap()).then(|| path.clone()));
        if token.ends_with('}') {
            depths.pop();
        }
        path.truncate(*depths.last().unwrap());
    }
    paths
}

/// The modules of this crate that `module` imports from.
fn imports(module: &Module, all: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let statements = all[module].split(';').filter_map(|it| {
        it.split_once("use ").filter(|(before, _)| {
            let visibility = before.rsplit('\n').next().unwrap().trim();
            visibility.is_empty() || visibility.starts_with("pub")
        })
    });
    let resolve = |path: Module| {
        let mut found = module.clone();
        for (index, word) in path.into_iter().enumerate() {
            match word.as_str() {
                "crate" => found.clear(),
                "super" => _ = found.pop(),
                "self" => {}
                _ if all.contains_key(&[&found[..], std::slice::from_ref(&word)].concat()) => {
                    found.push(word)
                }
                _ if index == 0 => return None,
                _ => break,
            }
        }
        Some(found).filter(|found| found != module)
    };
    statements.flat_map(|(_, tree)| flatten(tree)).filter_map(resolve).collect()
}

#[test]
fn decisions_know_nothing_of_io_clocks_or_chance() {
    let forbidden = [
        "tokio",
        "kube::",
        "k8s_openapi",
        "tonic",
        "hyper",
        "async ",
        "fastrand",
        "Instant",
        "::now()",
        "HashMap",
        "std::fs",
        "std::env",
    ];
    let all = sources();
    let decisions: Vec<_> =
        all.keys().filter(|module| module.starts_with(&["decide".into()])).collect();
    assert!(decisions.len() > 30);
    for module in decisions {
        assert_eq!(
            forbidden.iter().find(|word| all[module].contains(*word)),
            None,
            "in {module:?}"
        );
        let outward =
            imports(module, &all).into_iter().find(|it| it.first().is_none_or(|it| it != "decide"));
        assert_eq!(outward, None, "in {module:?}");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let all = sources();
    let mut left: BTreeMap<_, _> =
        all.keys().map(|module| (module.clone(), imports(module, &all))).collect();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > all.len());
    // What imports nothing that is left, or is imported by nothing that is left, is in no circle.
    loop {
        let before = left.clone();
        left.retain(|module, imports| {
            imports.iter().any(|it| before.contains_key(it))
                && before.values().any(|it| it.contains(module))
        });
        if left.len() == before.len() {
            break;
        }
    }
    assert_eq!(left.keys().map(|module| module.join("::")).collect::<Vec<_>>(), [""; 0]);
}
