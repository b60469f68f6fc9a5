// Package hive sorts a batch's rows into Hive-style partitions and names their folders.
package hive

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
)

const (
	syntax    = "use hour(COLUMN), day(COLUMN) or COLUMN, or several of them with commas"
	maxFields = 8
)

// Layout is a list of partition fields. An empty one puts all rows in one folder.
type Layout []field

type field struct {
	grain  grain
	column string
}

type grain string

const (
	byValue grain = ""
	byDay   grain = "day"
	byHour  grain = "hour"
)

func (f field) String() string {
	if f.grain == byValue {
		return f.column
	}
	return fmt.Sprintf("%s(%s)", f.grain, f.column)
}

// keys returns the column names that readers derive from the field's folders.
func (f field) keys() []string {
	switch f.grain {
	case byHour:
		return []string{"dt", "hour"}
	case byDay:
		return []string{"dt"}
	}
	return []string{f.column}
}

// Parse reads a layout such as "day(ts),country". The empty string and "none" mean no partitions.
func Parse(text string) (Layout, error) {
	if text = strings.TrimSpace(text); text == "" || strings.EqualFold(text, "none") {
		return nil, nil
	}
	var layout Layout
	owners := map[string]field{}
	for item := range strings.SplitSeq(text, ",") {
		f, ok := parseField(strings.TrimSpace(item))
		if !ok {
			return nil, fmt.Errorf("cannot partition by %q: %s", text, syntax)
		}
		for _, key := range f.keys() {
			if other, taken := owners[strings.ToLower(key)]; taken {
				return nil, fmt.Errorf("cannot partition by both %s and %s, since each makes a folder %s=: keep one of them", other, f, key)
			}
			owners[strings.ToLower(key)] = f
		}
		layout = append(layout, f)
	}
	if len(layout) > maxFields {
		return nil, fmt.Errorf("cannot partition by %d columns, since paths would grow too long: use at most %d", len(layout), maxFields)
	}
	for _, f := range layout {
		if f.grain == byValue {
			if err := checkKey(f.column, layout.nameLimit()); err != nil {
				return nil, err
			}
		}
	}
	return layout, nil
}

func parseField(item string) (f field, ok bool) {
	f.column = item
	if name, rest, isCall := strings.Cut(item, "("); isCall {
		f.grain = grain(strings.ToLower(strings.TrimSpace(name)))
		if f.column, ok = strings.CutSuffix(rest, ")"); !ok || f.grain != byDay && f.grain != byHour {
			return f, false
		}
		f.column = strings.TrimSpace(f.column)
	}
	return f, f.column != "" && !strings.ContainsAny(f.column, "()")
}

// String returns the canonical form, which Parse reads back.
func (l Layout) String() string {
	items := make([]string, len(l))
	for i, f := range l {
		items[i] = f.String()
	}
	return strings.Join(items, ",")
}

// Check reports why rows of the schema cannot be partitioned so.
func (l Layout) Check(schema *arrow.Schema) error {
	inPath := 0
	for _, f := range l {
		if !schema.HasField(f.column) {
			return missing(f, schema)
		}
		if err := f.checkType(schema.Field(schema.FieldIndices(f.column)[0]).Type); err != nil {
			return err
		}
		if f.grain == byValue {
			inPath++
			continue
		}
		for _, c := range schema.Fields() {
			if key := strings.ToLower(c.Name); slices.Contains(f.keys(), key) {
				return fmt.Errorf("cannot partition by %s, since its folder %s= would hide the column %q: rename that column or leave it out of the schema, or partition by plain columns", f, key, c.Name)
			}
		}
	}
	if inPath > 0 && inPath == schema.NumFields() {
		return fmt.Errorf("cannot partition by %s, since no column would be left in the files: use fewer columns", l)
	}
	return nil
}

func missing(f field, schema *arrow.Schema) error {
	var names []string
	for _, c := range schema.Fields() {
		if strings.EqualFold(c.Name, f.column) {
			return fmt.Errorf("cannot partition by %s: the column is spelled %q", f, c.Name)
		}
		if f.checkType(c.Type) == nil {
			names = append(names, c.Name)
		}
	}
	return fmt.Errorf("cannot partition by %s: there is no top-level column %q; use one of %s", f, f.column, strings.Join(names, ", "))
}

func (f field) checkType(t arrow.DataType) error {
	var cure string
	switch id := t.ID(); {
	case f.grain == byValue && id == arrow.TIMESTAMP:
		cure = fmt.Sprintf("use hour(%s) or day(%[1]s)", f.column)
	case f.grain == byValue && id != arrow.STRING && id != arrow.BOOL && id != arrow.DATE32 && !arrow.IsInteger(id):
		cure = "use a string, integer, bool or date column"
	case f.grain == byHour && id == arrow.DATE32:
		cure = fmt.Sprintf("use day(%s)", f.column)
	case f.grain != byValue && id != arrow.TIMESTAMP && id != arrow.DATE32:
		cure = "declare it a timestamp in the schema, or use _arrival_time"
	default:
		return nil
	}
	return fmt.Errorf("cannot partition by %s, since the column's type is %s: %s", f, t.Name(), cure)
}
