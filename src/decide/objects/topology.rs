//! Whether a volume's node affinity selects a node.

use std::collections::BTreeMap;

/// A node as its driver describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    /// The topology from NodeGetInfo, which the kubelet copies to the node's labels.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    Label(&'a str),
    Field(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Requirement<'a> {
    pub subject: Subject<'a>,
    pub operator: &'a str,
    pub values: &'a [String],
}

impl Node {
    /// A node selector's term selects a node that meets all its requirements. An empty one selects none.
    pub fn is_selected_by(&self, term: &[Requirement]) -> bool {
        !term.is_empty() && term.iter().all(|requirement| self.meets(requirement))
    }

    fn meets(&self, Requirement { subject, operator, values }: &Requirement) -> bool {
        let value = match subject {
            Subject::Label(key) => self.labels.get(*key),
            Subject::Field(path) => (*path == "metadata.name").then_some(&self.name),
        };
        let is_listed = value.is_some_and(|value| values.contains(value));
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(values.first()));
        match *operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(ours, bound)| ours > bound),
            "Lt" => numbers.is_some_and(|(ours, bound)| ours < bound),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_reads_as_the_scheduler_reads_it() {
        let labels = [("disk".to_owned(), "one".to_owned()), ("rack".to_owned(), "7".to_owned())];
        let node = Node { name: "n1".into(), labels: labels.into() };
        for (subject, operator, values, is_met) in [
            (Subject::Label("disk"), "In", "two one", true),
            (Subject::Label("disk"), "In", "two", false),
            (Subject::Label("zone"), "In", "one", false),
            (Subject::Label("disk"), "NotIn", "one", false),
            (Subject::Label("zone"), "NotIn", "one", true),
            (Subject::Label("disk"), "Exists", "", true),
            (Subject::Label("disk"), "DoesNotExist", "", false),
            (Subject::Label("rack"), "Gt", "6", true),
            (Subject::Label("rack"), "Lt", "7", false),
            (Subject::Label("disk"), "Gt", "0", false),
            (Subject::Label("disk"), "Resembles", "one", false),
            (Subject::Field("metadata.name"), "In", "n1", true),
            (Subject::Field("metadata.name"), "In", "n2", false),
        ] {
            let values: Vec<_> = values.split_whitespace().map(String::from).collect();
            let requirement = Requirement { subject, operator, values: &values };
            assert_eq!(node.is_selected_by(&[requirement]), is_met, "{requirement:?}");
        }
        assert!(!node.is_selected_by(&[]));
    }
}
