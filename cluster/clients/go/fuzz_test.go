package barelog

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"runtime/metrics"
	"strings"
	"testing"
	"time"
)

// FuzzParsers gives the same bytes to each parser, which must refuse them or agree with them.
func FuzzParsers(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x09" +
		"\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x02ab"))
	f.Add([]byte(`{"offset":7,"nodes":[{"node":1,"zone":"a"}],"max_age_ms":9223372036854,"compression":"none"}`))
	f.Add([]byte(`{"outcome":"not_stored","code":"wrong_offset","next_offset":7,"primary_address":"a:1"}`))
	f.Add([]byte("https://a:1/, [::1]:2"))
	f.Fuzz(func(t *testing.T, data []byte) {
		before := allocated()
		checkRange(t, data)
		checkSuccess(t, data)
		checkRefusal(t, data)
		checkRoster(t, string(data))
		if size := allocated() - before; size > 16<<20+1024*uint64(len(data)) {
			t.Fatalf("%d bytes were allocated for an input of %d", size, len(data))
		}
	})
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// checkRange reports whether the body is accepted. If so, its records must encode to the same bytes.
func checkRange(t *testing.T, body []byte) bool {
	got, ok := decodeRange(body)
	if !ok {
		return false
	}
	for i, record := range got.Records {
		if record.Time.Unix() < 0 {
			t.Fatalf("%x: record %d is from %v", body, i, record.Time)
		}
		if record.Offset >= got.NextOffset || got.NextOffset-record.Offset != uint64(len(got.Records)-i) {
			t.Fatalf("%x: record %d has offset %d", body, i, record.Offset)
		}
	}
	if again := encodeRange(t, got); !bytes.Equal(again, body) {
		t.Fatalf("%x was read as %x", body, again)
	}
	return true
}

func checkSuccess(t *testing.T, body []byte) {
	_, offsetErr := decodeOffset(request{}, body)
	overview, overviewErr := decode[Overview](request{}, body, "nodes")
	policy, policyErr := decode[policyJSON](request{}, body)
	for _, err := range []error{offsetErr, overviewErr, policyErr} {
		if err == nil && !json.Valid(body) || err != nil && !errors.Is(err, ErrProtocol) {
			t.Fatalf("%q: got %v; want ErrProtocol", body, err)
		}
	}
	if overviewErr != nil && !reflect.ValueOf(overview).IsZero() {
		t.Fatalf("%q: an error came with %+v", body, overview)
	}
	if age := policy.policy().MaxAge; uint64(age/time.Millisecond) != policy.MaxAgeMS && age < 290*forever {
		t.Fatalf("%q: the age is %v", body, age)
	}
}

// Only a body that says so may clear a write of doubt.
func checkRefusal(t *testing.T, body []byte) {
	v := judge(response{status: 409, body: body}, nil)
	var said struct{ Outcome, Code string }
	isClear := json.Unmarshal(body, &said) == nil && (said.Outcome == "not_stored" || said.Code == "session_gone")
	if v.err == nil || !v.doubtful && !isClear {
		t.Fatalf("%q: the verdict is %+v", body, v)
	}
}

// A roster's addresses have the parser that a server's hint has too.
func checkRoster(t *testing.T, text string) {
	r, err := parseRoster(text)
	if err != nil {
		if !errors.Is(err, ErrInvalid) {
			t.Fatalf("%q: got %v; want ErrInvalid", text, err)
		}
		return
	}
	again, err := parseRoster(r.scheme + "://" + strings.Join(r.addresses, ","))
	if err != nil || !reflect.DeepEqual(again, r) {
		t.Fatalf("%q was read as %v, and that as %v, %v", text, r, again, err)
	}
}
