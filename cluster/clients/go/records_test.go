package barelog

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestEncodeBatch(t *testing.T) {
	body, err := encodeBatch([][]byte{[]byte("ab"), nil})
	if want := "\x00\x00\x00\x02ab\x00\x00\x00\x00"; err != nil || string(body) != want {
		t.Errorf("got %q, %v; want %q", body, err, want)
	}
}

func TestRangeKeepsAllBitsAndEachRecordApart(t *testing.T) {
	want := Range{NextOffset: 1<<62 + 1, EndOffset: 1<<62 + 3, Records: []Record{
		{Offset: 1<<62 - 1, Time: time.UnixMicro(1700000000123457), Data: []byte("ab")},
		{Offset: 1 << 62, Time: time.UnixMicro(1700000000123458), Data: []byte("c")},
	}}
	got, ok := decodeRange(encodeRange(t, want))
	if !ok || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, ok, want)
	}
	if room := cap(got.Records[0].Data); room != 2 {
		t.Errorf("a record of 2 bytes has room for %d, which reaches into the next", room)
	}
}

func TestMalformedRangeIsRefused(t *testing.T) {
	records := []Record{{Time: time.Unix(1, 0), Data: []byte("abc")}}
	whole := encodeRange(t, Range{NextOffset: 1, Records: records})
	for size := range whole {
		if _, ok := decodeRange(whole[:size]); ok != (size == 16) {
			t.Errorf("the first %d bytes: ok = %v", size, ok)
		}
	}
	if _, ok := decodeRange(encodeRange(t, Range{Records: records})); ok {
		t.Error("a record before offset 0 was accepted")
	}
	if _, ok := decodeRange(slices.Concat(whole[:24], []byte{255, 255, 255, 255})); ok {
		t.Error("a length of 4 GiB was accepted")
	}
}

func TestMutatedRangeIsRefusedOrAddsUp(t *testing.T) {
	const rounds = 20000
	records := []Record{{Time: time.Unix(1, 0), Data: []byte("ab")}, {Time: time.Unix(2, 0)}}
	whole := encodeRange(t, Range{NextOffset: 2, EndOffset: 9, Records: records})
	random, accepted := rand.New(rand.NewPCG(1, 1)), 0
	for range rounds {
		body := slices.Clone(whole)
		for range 3 {
			body[random.IntN(len(body))] = byte(random.IntN(256) >> random.IntN(8))
		}
		body = body[:min(len(body), random.IntN(2*len(body)))]
		if checkRange(t, body) {
			accepted++
		}
	}
	if accepted == 0 || accepted == rounds {
		t.Errorf("%d of %d were accepted", accepted, rounds)
	}
}

func TestImportNeedsTimes(t *testing.T) {
	if _, err := encodeImport([]Record{{}}); !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v; want ErrInvalid", err)
	}
}

func TestAtTimeAdmitsNoOlderRecord(t *testing.T) {
	for at, want := range map[time.Time]uint64{{}: 0, time.Unix(0, 1000): 1, time.Unix(0, 1001): 2} {
		if got := AtTime(at).value; got != want {
			t.Errorf("AtTime(%v) is %d µs; want %d", at, got, want)
		}
	}
}

func TestPolicyAgeNeverBecomesNoLimitOrWrapsAround(t *testing.T) {
	fields, err := Policy{MaxAge: time.Nanosecond}.encode()
	if want := (object{"max_age_ms": uint64(1)}); err != nil || !reflect.DeepEqual(fields, want) {
		t.Errorf("got %v, %v; want %v", fields, err, want)
	}
	got := policyJSON{MaxAgeMS: math.MaxUint64, Compression: "none"}.policy()
	if got.MaxAge < 290*forever || got.Compression != CompressionNone {
		t.Errorf("got %+v; want the longest age and no compression", got)
	}
}
