package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/weir/weir/checkpoint"
)

// The log is a header line and then one frame a line: a CRC-32C in hex, a space and a JSON array of
// rows. The first frame arrives whole, by rename. Each later one is synced before the next is begun,
// so a crash can tear only the last.
const (
	logName  = "state.log"
	nextName = "state.log.next"
	lockName = "lock"

	magic  = "weir-state "
	header = magic + "1\n"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type table map[string]checkpoint.Row

func (t table) apply(changed []checkpoint.Row) {
	for _, row := range changed {
		if row.Token == "" {
			delete(t, row.Key)
		} else {
			t[row.Key] = row
		}
	}
}

type storedRow struct {
	Key   string `json:"key"`
	Token string `json:"token,omitempty"`
	Value string `json:"value,omitempty"`
}

func appendFrame(dst []byte, rows []checkpoint.Row) []byte {
	stored := make([]storedRow, len(rows))
	for i, row := range rows {
		stored[i] = storedRow(row)
	}
	body, _ := json.Marshal(stored) // strings always encode
	return fmt.Appendf(dst, "%08x %s\n", crc32.Checksum(body, castagnoli), body)
}

func parseFrame(line []byte) ([]checkpoint.Row, bool) {
	line, whole := bytes.CutSuffix(line, []byte("\n"))
	sum, body, _ := bytes.Cut(line, []byte(" "))
	want, err := strconv.ParseUint(string(sum), 16, 32)
	var stored []storedRow
	if !whole || err != nil || uint32(want) != crc32.Checksum(body, castagnoli) || json.Unmarshal(body, &stored) != nil {
		return nil, false
	}
	rows := make([]checkpoint.Row, len(stored))
	for i, row := range stored {
		rows[i] = checkpoint.Row(row)
	}
	return rows, true
}

// load reads the rows of a folder, beside its writer or without one.
func load(dir string) (table, error) {
	data, err := os.ReadFile(filepath.Join(dir, logName))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(dir); err != nil {
			return nil, fmt.Errorf("%w: check the path; the folder is created when a worker first starts", fs.ErrNotExist)
		}
		return table{}, nil
	}
	if err != nil {
		return nil, err
	}
	return parse(dir, data)
}

func parse(dir string, data []byte) (table, error) {
	refuse := func(problem, cure string) error {
		return &checkpoint.IncompatibleError{Store: describe(dir), Problem: problem, Cure: cure}
	}
	frames, ok := bytes.CutPrefix(data, []byte(header))
	if !ok {
		line, _, _ := bytes.Cut(data, []byte("\n"))
		version, ours := bytes.CutPrefix(line, []byte(magic))
		if n, err := strconv.Atoi(string(version)); ours && err == nil && n > 1 {
			return nil, refuse(fmt.Sprintf("has format %d, and this version reads format 1", n), "upgrade weir")
		}
		return nil, refuse("holds a "+logName+" that is not weir's", "choose another folder")
	}
	damaged := func(line int) error {
		return refuse(fmt.Sprintf("is damaged at line %d of %s", line, logName),
			"restore it, or delete it: a dataset's positions rebuild it, and any other job starts afresh")
	}
	rows, whole, torn := table{}, 0, false
	for line := range bytes.Lines(frames) {
		changed, ok := parseFrame(line)
		switch {
		case !ok:
			torn = true
		case torn:
			return nil, damaged(whole + 2)
		default:
			rows.apply(changed)
			whole++
		}
	}
	if whole == 0 {
		return nil, damaged(2)
	}
	return rows, nil
}
