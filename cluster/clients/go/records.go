package barelog

import (
	"encoding/binary"
	"math"
	"time"
)

// MaxBatchRecords is the most records that a server takes in one batch.
const MaxBatchRecords = 65536

const (
	recordsType = "application/vnd.barelog.records"
	recordType  = "application/octet-stream"
	lengthSize  = 4
	timeSize    = 8
)

// A Record is a stored record.
type Record struct {
	// Offset is its place in the partition.
	Offset uint64
	// Time is when the primary took it, to the microsecond.
	Time time.Time
	// Data is its bytes. They share their memory with the other records of the same fetch.
	Data []byte
}

// A Range is the records of one fetch.
type Range struct {
	// Records are consecutive. There are none only at or past the end.
	Records []Record
	// NextOffset is where to read on.
	NextOffset uint64
	// EndOffset is the offset that the partition's next record gets.
	EndOffset uint64
}

// checkSize refuses what a length of four bytes cannot frame.
func checkSize(size uint64) error {
	if size > math.MaxUint32 {
		return errorf(ErrTooLarge, "%d bytes are too many for one request; split them", size)
	}
	return nil
}

func appendFramed(body, record []byte) []byte {
	return append(binary.BigEndian.AppendUint32(body, uint32(len(record))), record...)
}

func encodeBatch(records [][]byte) ([]byte, error) {
	if len(records) == 0 {
		return nil, errorf(ErrInvalid, "a batch has at least one record")
	}
	var size uint64
	for _, record := range records {
		size += lengthSize + uint64(len(record))
	}
	if err := checkSize(size); err != nil {
		return nil, err
	}
	body := make([]byte, 0, size)
	for _, record := range records {
		body = appendFramed(body, record)
	}
	return body, nil
}

func encodeImport(records []Record) ([]byte, error) {
	var size uint64
	for i, record := range records {
		if record.Time.Before(time.Unix(0, 0)) {
			return nil, errorf(ErrInvalid, "record %d of the import has no time since 1970; give it one", i)
		}
		size += timeSize + lengthSize + uint64(len(record.Data))
	}
	if err := checkSize(size); err != nil {
		return nil, err
	}
	body := make([]byte, 0, size)
	for _, record := range records {
		body = binary.BigEndian.AppendUint64(body, uint64(record.Time.UnixMicro()))
		body = appendFramed(body, record.Data)
	}
	return body, nil
}

func decodeRange(body []byte) (Range, bool) {
	const rangeHead, recordHead = 16, timeSize + lengthSize
	if len(body) < rangeHead {
		return Range{}, false
	}
	r := Range{NextOffset: binary.BigEndian.Uint64(body), EndOffset: binary.BigEndian.Uint64(body[8:])}
	body = body[rangeHead:]

	// Counting first checks the framing, and lets the records be allocated once.
	var count uint64
	for rest := body; len(rest) > 0; count++ {
		if len(rest) < recordHead || binary.BigEndian.Uint64(rest) > math.MaxInt64 {
			return Range{}, false
		}
		size := recordHead + uint64(binary.BigEndian.Uint32(rest[timeSize:]))
		if size > uint64(len(rest)) {
			return Range{}, false
		}
		rest = rest[size:]
	}
	if count > r.NextOffset {
		return Range{}, false
	}
	r.Records = make([]Record, count)
	for i := range count {
		end := recordHead + binary.BigEndian.Uint32(body[timeSize:])
		r.Records[i] = Record{
			Offset: r.NextOffset - count + i,
			Time:   time.UnixMicro(int64(binary.BigEndian.Uint64(body))),
			// With no room to spare, an append to it cannot overwrite the next record.
			Data: body[recordHead:end:end],
		}
		body = body[end:]
	}
	return r, true
}
