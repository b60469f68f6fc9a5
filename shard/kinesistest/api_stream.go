package kinesistest

import (
	"fmt"
	"math/big"
	"strings"
	"time"
)

func (s *Server) describeStreamSummary(*call) (answer, error) {
	st := s.stream
	return object{"StreamDescriptionSummary": object{
		"StreamName":              s.Stream(),
		"StreamARN":               s.ARN(),
		"StreamStatus":            "ACTIVE",
		"StreamCreationTimestamp": st.created.Unix(),
		"StreamModeDetails":       object{"StreamMode": "PROVISIONED"},
		"RetentionPeriodHours":    int(st.retention / time.Hour),
		"OpenShardCount":          len(st.open),
		"ConsumerCount":           len(st.consumers),
		"MaxRecordSizeInKiB":      maxRecordBytes >> 10,
		"EncryptionType":          "NONE",
		"EnhancedMonitoring":      []object{{"ShardLevelMetrics": []string{}}},
	}}.answer(), nil
}

func (s *Server) changeRetention(c *call) (answer, error) {
	st := s.stream
	if c.RetentionPeriodHours < 24 || c.RetentionPeriodHours > 8760 {
		return answer{}, errorf(codeInvalid, "RetentionPeriodHours must be between 24 and 8760")
	}
	want := time.Duration(c.RetentionPeriodHours) * time.Hour
	if want != st.retention && (want > st.retention) != strings.HasPrefix(c.operation, "Increase") {
		return answer{}, errorf(codeInvalid, "%s cannot go from %v to %v", c.operation, st.retention, want)
	}
	// What has already aged out stays gone under a longer period.
	st.floor = st.horizon(c.now)
	st.retention = want
	return object{}.answer(), nil
}

type shardFilter struct {
	Type, ShardID string
	Timestamp     *epoch
}

// keep returns the filter as a test of a shard that has not expired.
func (f shardFilter) keep(st *stream, now time.Time) (func(*shard) bool, error) {
	at := st.horizon(now)
	if f.Timestamp != nil && f.Timestamp.time().After(at) {
		at = f.Timestamp.time()
	}
	if at.Before(st.created) {
		at = st.created
	}
	openSince := func(sh *shard) bool { return !sh.closed() || !sh.ended.Before(at) }
	switch {
	case f.Type == "" || f.Type == "FROM_TRIM_HORIZON":
		return func(*shard) bool { return true }, nil
	case f.Type == "AT_LATEST":
		return func(sh *shard) bool { return !sh.closed() }, nil
	case f.Type == "AFTER_SHARD_ID" && f.ShardID != "":
		return func(sh *shard) bool { return sh.id > f.ShardID }, nil
	case f.Type == "FROM_TIMESTAMP" && f.Timestamp != nil:
		return openSince, nil
	case f.Type == "AT_TIMESTAMP" && f.Timestamp != nil, f.Type == "AT_TRIM_HORIZON":
		return func(sh *shard) bool { return !sh.born.After(at) && openSince(sh) }, nil
	}
	return nil, errorf(codeInvalid, "ShardFilter type %q is unknown, or lacks its ShardId or Timestamp", f.Type)
}

// A listing's token holds the stream's creation time, its own, the last shard
// listed and the filter.
const listTokenFormat = "%d %d %q %q %g"

// resumeListing fills in the fields of c that its token stands for.
func (c *call) resumeListing() error {
	if c.StreamName != "" || c.ExclusiveStartShardID != "" || c.StreamCreationTimestamp != nil {
		return errorf(codeInvalid, "NextToken cannot be provided with StreamName, ExclusiveStartShardId or StreamCreationTimestamp")
	}
	var created, issued int64
	c.ShardFilter.Timestamp = new(epoch)
	if _, err := fmt.Sscanf(c.NextToken, listTokenFormat,
		&created, &issued, &c.ExclusiveStartShardID, &c.ShardFilter.Type, c.ShardFilter.Timestamp); err != nil {
		return errorf(codeInvalid, "Invalid NextToken")
	}
	if c.now.Sub(time.UnixMilli(issued)) > listTokenLife {
		return errorf(codeExpiredToken, "NextToken has expired")
	}
	c.StreamCreationTimestamp = new(epoch(created))
	return nil
}

func (s *Server) listShards(c *call) (answer, error) {
	st, limit := s.stream, s.cfg.MaxPageShards
	if c.MaxResults != nil {
		if *c.MaxResults < 1 || *c.MaxResults > 10_000 {
			return answer{}, errorf(codeValidation, "MaxResults must be between 1 and 10000")
		}
		limit = min(limit, *c.MaxResults)
	}
	if c.NextToken != "" {
		if err := c.resumeListing(); err != nil {
			return answer{}, err
		}
	}
	if t := c.StreamCreationTimestamp; t != nil && !t.time().Equal(st.created) {
		return answer{}, errorf(codeNotFound, "Stream %s with that creation time not found", s.Stream())
	}
	keep, err := c.ShardFilter.keep(st, c.now)
	if err != nil {
		return answer{}, err
	}
	out, listed, after := object{}, []object{}, c.ExclusiveStartShardID
	for _, sh := range st.shards {
		if sh.id <= after || st.expired(sh, c.now) || !keep(sh) {
			continue
		}
		if len(listed) == limit {
			out["NextToken"] = c.listToken(st, after)
			break
		}
		listed, after = append(listed, sh.describe()), sh.id
	}
	out["Shards"] = listed
	return out.answer(), nil
}

func (c *call) listToken(st *stream, after string) string {
	kind, at := c.ShardFilter.Type, epoch(0)
	if kind == "AFTER_SHARD_ID" {
		kind = "" // the last shard listed says as much
	}
	if c.ShardFilter.Timestamp != nil {
		at = *c.ShardFilter.Timestamp
	}
	return fmt.Sprintf(listTokenFormat, st.created.Unix(), c.now.UnixMilli(), after, kind, at)
}

func (sh *shard) hashRange() object {
	return object{"StartingHashKey": sh.low.String(), "EndingHashKey": sh.high.String()}
}

func (sh *shard) describe() object {
	sequences := object{"StartingSequenceNumber": sh.sequence(sh.first)}
	if sh.closed() {
		sequences["EndingSequenceNumber"] = sh.sequence(sh.last)
	}
	o := object{"ShardId": sh.id, "HashKeyRange": sh.hashRange(), "SequenceNumberRange": sequences}
	for i, p := range sh.parents {
		o[[]string{"ParentShardId", "AdjacentParentShardId"}[i]] = p.id
	}
	return o
}

func (sh *shard) describeChildren() []object {
	var out []object
	for _, child := range sh.children {
		var parents []string
		for _, p := range child.parents {
			parents = append(parents, p.id)
		}
		out = append(out, object{"ShardId": child.id, "ParentShards": parents, "HashKeyRange": child.hashRange()})
	}
	return out
}

func parseHashKey(field, text string) (*big.Int, error) {
	n, ok := new(big.Int).SetString(text, 10)
	if !ok || n.Sign() < 0 || n.BitLen() > 128 {
		return nil, errorf(codeInvalid, "%s %q is not a number between 0 and 2^128-1", field, text)
	}
	return n, nil
}

func (s *Server) splitShard(c *call) (answer, error) {
	at, err := parseHashKey("NewStartingHashKey", c.NewStartingHashKey)
	if err == nil {
		_, err = s.stream.split(c.ShardToSplit, at, c.now)
	}
	return object{}.answer(), err
}

func (s *Server) mergeShards(c *call) (answer, error) {
	_, err := s.stream.merge(c.ShardToMerge, c.AdjacentShardToMerge, c.now)
	return object{}.answer(), err
}
