"""Small crates with and without circles. Run them with:

tools/python -m unittest discover -t tools -s tools/imports
"""

import subprocess
import tempfile
import unittest
from pathlib import Path

from .rules import breaches
from .source import Unreadable, read_crate

COMMAND = Path(__file__).parents[1] / "check-imports"
# In most tests `b` depends on `a`, and the test says whether `a` depends on `b`.
ROOT = "mod a; mod b; pub use b::{B as Renamed, make};"
B = """use crate::a::A;
pub struct B; pub enum E { V } pub const N: u8 = 1; pub fn make() {}
pub trait T { fn method(&self) {} }
macro_rules! shout { () => {} } pub(crate) use shout;
define!(Generated);"""
CIRCLE = "circle of files: a -> b -> a"


class Rules(unittest.TestCase):
    def write(self, files: dict[str, str]) -> Path:
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, source in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(source)
        return directory

    def headlines(self, files: dict[str, str]) -> list[str]:
        crate = read_crate(self.write(files) / "lib.rs")
        return [report.splitlines()[0] for report in breaches(crate)]

    def each(self, expected: list[str], *sources: str) -> None:
        for source in sources:
            with self.subTest(source):
                files = {"lib.rs": ROOT, "a.rs": f"pub struct A;\n{source}", "b.rs": B}
                self.assertEqual(self.headlines(files), expected)

    def test_every_form_of_import_is_a_dependency(self) -> None:
        self.each(
            [CIRCLE],
            "use crate::b::B;",
            "use super::b::B as Other;",
            "use self::super::b::T as _;",
            "use crate::{b::{self, E::{V}}};",
            "use crate::b::E::*;",
            "use crate::Renamed;",
            "use crate::b::shout;",
            "use crate::b::Generated;",
            "fn f() { use crate::b::B; }",
            "mod inner { use super::super::b::B; }",
            "#[cfg(not(test))] use crate::b::B;",
            '#[cfg(any(test, feature = "x"))] use crate::b::B;',
        )

    def test_a_path_in_code_is_a_dependency(self) -> None:
        self.each(
            [CIRCLE],
            "fn f() { crate::make(); }",
            "use crate::b as other; fn f() { other::make(); }",
            "use crate::b::{self}; struct S { field: Vec<b::B> }",
            "fn f() { Vec::<crate::b::B>::new(); }",
            "fn f() { <u8 as crate::b::T>::method(&1); }",
            "fn f() { let _ = crate::Renamed {}; }",
            "fn f() { match g() { crate::b::E::V => {} } }",
            "impl crate::b::T for A {}",
            "fn f() { crate::b::shout!(); }",
        )

    def test_a_path_among_tokens_is_a_dependency(self) -> None:
        self.each(
            [CIRCLE],
            "fn f() { assert!(g([super::b::N])); }",
            "wrap! { use crate::{b::{B}}; }",
            "macro_rules! m { () => { $crate::b::make() } }",
            "struct S { #[arg(default_value_t = crate::b::N)] n: u8 }",
            'struct S { #[serde(with = "crate::b")] n: u8 }',
        )

    def test_a_name_from_a_glob_or_a_reexport_counts_when_it_is_used(self) -> None:
        self.each(
            [CIRCLE],
            "use crate::b::*; fn f(_: B) {}",
            "use super::*; fn f() { make() }",
            "use super::*; fn f() { let make = make(); }",
            "use super::*; fn f() { { let make = 1; } make() }",
            'use crate::b::*; fn f() { println!("{N}"); }',
            "use crate::b::*; fn f(a: A) { a.method() }",
            "use crate::b::*; fn f(n: u8) { match n { N => {} } }",
            "pub use crate::b::B; fn f(_: B) {}",
        )

    def test_declarations_comments_and_strings_are_no_dependency(self) -> None:
        self.each(
            [],
            "pub use crate::b::B;",
            "pub(crate) use crate::b::*;",
            "use crate::b;",
            "use crate::b::*;",
            '/// See [`crate::b::B`].\nfn f() { /* crate::make() */ g("crate::b::B") }',
            "pub(in crate::b) fn f() {}",
        )

    def test_a_name_that_shadows_a_glob_is_no_dependency(self) -> None:
        self.each(
            [],
            "use crate::b::*; struct B; fn f(_: B) {}",
            "use crate::b::*; use std::fmt::Write as T; fn f(_: &dyn T) {}",
            "use super::*; fn f(make: u8) { g(make); assert!(make > 0) }",
            "use super::*; fn f() { g(|make| make); let S { make } = s; make }",
            "use super::*; fn f() { s.make(); assert!(s.make(), S { make: 1 }) }",
        )

    def test_code_for_tests_is_exempt(self) -> None:
        self.each(
            [],
            "#[cfg(test)] use crate::b::B;",
            "#[cfg(test)]\n// Why.\n#[allow(unused)] mod tests { use crate::b::B; }",
            "#[cfg(test)] mod in_a_file_that_is_not_read;",
            "#[cfg(all(unix, test))] fn f() { crate::make() }",
            "#[test] fn f() { crate::make() }",
            "impl A { #[cfg(test)] fn f() { crate::make() } }",
            "mod tests { #![cfg(test)] use crate::b::B; }",
        )
        self.each([CIRCLE], "#[cfg(test)] mod tests {} use crate::b::B;")

    def test_a_reexport_leads_to_the_file_that_defines_the_item(self) -> None:
        files = {
            "lib.rs": "mod a; mod b; pub use a::*; pub use b::*; fn f() { a::run() }",
            "a.rs": "use crate::B; pub use super::*; pub fn run() { missing() }",
            "b.rs": "pub struct B;",
        }
        self.assertEqual(self.headlines(files), [])

    def test_a_module_and_a_function_may_share_a_name(self) -> None:
        files = {
            "lib.rs": "mod a; mod open; fn open() { a::f() }",
            "a.rs": "pub fn f() { crate::open::file() }",
            "open.rs": "pub fn file() {}",
        }
        self.assertEqual(self.headlines(files), [])

    def test_a_parent_and_its_child_make_a_circle(self) -> None:
        for parent, child in ("a.rs", "a/b.rs"), ("a/mod.rs", "a/b/mod.rs"):
            files = {
                "lib.rs": "mod a;",
                parent: "mod b; struct A(b::B);",
                child: "use super::*; pub struct B(Box<A>);",
            }
            self.assertEqual(self.headlines(files), ["circle of files: a -> a::b -> a"])

    def test_a_long_circle_is_found_through_a_path_attribute(self) -> None:
        files = {
            "lib.rs": 'mod a; mod b; #[path = "far/away.rs"] mod c;',
            "a.rs": "pub fn f() { crate::b::f() }",
            "b.rs": "pub fn f() { crate::c::f() }",
            "far/away.rs": "pub fn f() { crate::a::f() }",
        }
        self.assertEqual(self.headlines(files), ["circle of files: a -> b -> c -> a"])

    def test_subtrees_make_a_circle_though_no_files_do(self) -> None:
        files = {
            "lib.rs": "mod a; mod b;",
            "a/mod.rs": "pub mod high; pub mod low;",
            "a/high.rs": "use crate::b::B;",
            "a/low.rs": "pub struct Low;",
            "b.rs": "pub struct B(crate::a::low::Low);",
        }
        self.assertEqual(self.headlines(files), ["circle of subtrees: a -> b -> a"])

    def test_an_inherent_impl_stays_in_the_directory_of_its_type(self) -> None:
        files = {
            "lib.rs": "mod a; mod b;",
            "a/mod.rs": "mod more; pub struct A<T>(T);",
            "a/more.rs": "impl<T> super::A<T> { fn new() {} }",
            "b.rs": "impl Clone for crate::a::A<u8> {}",
        }
        self.assertEqual(self.headlines(files), [])
        far = files | {"b.rs": "use crate::a::A; impl<T> A<T> {}"}
        self.assertEqual(self.headlines(far), ["impl outside the directory of its type:"])
        back = files | {"a/mod.rs": files["a/mod.rs"] + "impl<T> A<T> { fn f() { Self::new() } }"}
        self.assertEqual(self.headlines(back), ["circle of files: a -> a::more -> a"])

    def test_a_file_that_cannot_be_read_is_never_passed(self) -> None:
        with self.assertRaisesRegex(Unreadable, "gone.rs: No such file"):
            self.headlines({"lib.rs": "mod gone;"})
        with self.assertRaisesRegex(Unreadable, "lib.rs:2: this does not parse"):
            self.headlines({"lib.rs": "fn f() {}\nfn ) {"})

    def test_the_command_prints_each_edge_and_fails(self) -> None:
        files = {
            "Cargo.toml": '[package]\nname = "fixture"\nedition = "2024"\n[workspace]',
            "src/main.rs": ROOT,
            "src/a.rs": "pub struct A;\n\nuse crate::Renamed;",
            "src/b.rs": B,
        }

        def run() -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                [COMMAND, "."], check=False, cwd=self.write(files), capture_output=True, text=True
            )

        failed = run()
        self.assertEqual(failed.returncode, 1, failed.stderr)
        self.assertEqual(
            failed.stdout.splitlines()[:3],
            [CIRCLE, "  src/a.rs:3 -> src/b.rs (Renamed)", "  src/b.rs:1 -> src/a.rs (A)"],
        )
        files["src/a.rs"] = "pub struct A;"
        self.assertEqual(run().returncode, 0)
