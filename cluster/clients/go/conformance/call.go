package main

import (
	"context"
	"encoding/json"
	"log"
	"strconv"
	"strings"
	"time"

	"barelog"
)

// A call has the arguments of all operations.
type call struct {
	ID, Call    uint64
	Op          string
	DeadlineMS  number `json:"deadline_ms"`
	Partition   string
	PartitionID string `json:"partition_id"`

	Roster, Token    string
	CA               *string
	AttemptTimeoutMS number `json:"attempt_timeout_ms"`
	ConnectTimeoutMS number `json:"connect_timeout_ms"`

	Record         []byte
	Records        json.RawMessage
	Offset, Before number
	ExpectedOffset *number `json:"expected_offset"`

	From, Since *number
	End         bool
	Count, Size number
	MaxBytes    number `json:"max_bytes"`
	WaitMS      number `json:"wait_ms"`
	MaxAgeMS    number `json:"max_age_ms"`
	BufferBytes number `json:"buffer_bytes"`
	Compression barelog.Compression

	Consumer, Name string
	Expected       *number

	After, Address          string
	Node, Replicas, Version number
	Force, Drains           bool
}

// A number comes bare or in a string. A position may be "none".
type number uint64

func (n *number) UnmarshalJSON(text []byte) error {
	if string(text) == `"none"` {
		*n = number(barelog.NoPosition)
		return nil
	}
	value, err := strconv.ParseUint(strings.Trim(string(text), `"`), 10, 64)
	*n = number(value)
	return err
}

func (n number) millis() time.Duration { return time.Duration(n) * time.Millisecond }

func (n number) time() time.Time { return time.UnixMicro(int64(n)) }

// context has the call's own deadline. The suite counts that without the wait, and Go counts it with.
func (c *call) context() (context.Context, context.CancelFunc) {
	if c.DeadlineMS == 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), (c.DeadlineMS + c.WaitMS).millis())
}

func (c *call) config() barelog.Config {
	config := barelog.Config{
		Token:          c.Token,
		Timeout:        c.DeadlineMS.millis(),
		AttemptTimeout: c.AttemptTimeoutMS.millis(),
		ConnectTimeout: c.ConnectTimeoutMS.millis(),
	}
	if c.CA != nil {
		config.CA = []byte(*c.CA)
	}
	return config
}

func (c *call) start() barelog.Start {
	switch {
	case c.From != nil:
		return barelog.AtOffset(uint64(*c.From))
	case c.Since != nil:
		return barelog.AtTime(c.Since.time())
	case c.End:
		return barelog.AtEnd()
	}
	return barelog.Start{}
}

func records[T any](c *call) []T {
	var all []T
	if err := json.Unmarshal(c.Records, &all); err != nil {
		log.Fatalf("the records of %s cannot be read: %v", c.Op, err)
	}
	return all
}
