// Package commitlog decides what a dataset holds. Files are staged, an entry that names them is created
// in the log's next free slot, and then they are moved to their names. The entry is the decision, and
// all the rest may be repeated by anyone. docs/format.md gives the stored form and the rules.
package commitlog
