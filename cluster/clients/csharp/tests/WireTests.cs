using System.Text;
using Barelog.Client;
using Barelog.Client.Wire;

namespace Barelog.Tests;

internal static class WireTests
{
    private const string Range = "4000000000000002" + "4000000000000009" + "0000000000000001" + "00000002" + "AABB" + "0000000000000003" + "00000000";

    public static void NamesAreEscapedAndMeasuredInUtf8()
    {
        Assert.Equal("a-Z_9%2E%2F%7E%C3%A9", Names.Segment("a-Z_9./~é"));
        Assert.Throws<ArgumentException>(() => Names.Segment(new string('é', 128)));
        Assert.Throws<ArgumentException>(() => Names.Segment("\ud800"));
    }

    public static void BatchesAndImportsAreFramed()
    {
        Assert.Equal("00000001" + "07" + "00000000", Convert.ToHexString(RecordCodec.EncodeBatch([new byte[] { 7 }, default])));
        var import = RecordCodec.EncodeImport([new(DateTimeOffset.UnixEpoch.AddTicks(29), new byte[] { 7 })]);
        Assert.Equal("0000000000000002" + "00000001" + "07", Convert.ToHexString(import));
        Assert.Throws<ArgumentException>(() => RecordCodec.EncodeImport([default]));
    }

    public static void ATimeToReadFromIsRoundedUp()
    {
        Assert.Equal(3, RecordCodec.MicrosecondsFrom(DateTimeOffset.UnixEpoch.AddTicks(21)));
        Assert.Equal(2, RecordCodec.MicrosecondsFrom(DateTimeOffset.UnixEpoch.AddTicks(20)));
        Assert.Equal(0, RecordCodec.MicrosecondsFrom(DateTimeOffset.MinValue));
    }

    public static void ARangeCountsItsOffsetsBack()
    {
        var range = RecordCodec.DecodeRange(Convert.FromHexString(Range));

        Assert.Equal(((1L << 62) + 2, (1L << 62) + 9), (range.NextOffset, range.EndOffset));
        Assert.Sequence(
            [(1L << 62, 10L, "AABB"), ((1L << 62) + 1, 30L, "")],
            range.Records.Select(record => (record.Offset, (record.Time - DateTimeOffset.UnixEpoch).Ticks, Convert.ToHexString(record.Data.Span))));
    }

    public static void AMalformedRangeIsAProtocolError()
    {
        string[] bodies =
        [
            "",
            Range[..30],
            Range[..^2],
            Range[..58],
            Range[..^8] + "FFFFFFFF",
            "0000000000000001" + Range[16..],
            Range[..32] + "7FFFFFFFFFFFFFFF" + Range[48..],
        ];
        foreach (var body in bodies)
        {
            Assert.Equal(BarelogErrorKind.Protocol, Assert.Throws<BarelogException>(() => RecordCodec.DecodeRange(Convert.FromHexString(body))).Kind);
        }
    }

    public static void AMutatedRangeIsAProtocolErrorOrAddsUp()
    {
        const int Rounds = 20_000;
        var (random, accepted) = (new Random(1), 0);
        for (var round = 0; round < Rounds; round++)
        {
            var body = Convert.FromHexString(Range);
            for (var change = 0; change < 3; change++)
            {
                body[random.Next(body.Length)] = (byte)(random.Next(256) >> random.Next(8));
            }

            body = body[..Math.Min(body.Length, random.Next(2 * body.Length))];
            FetchResult range;
            try
            {
                range = RecordCodec.DecodeRange(body);
            }
            catch (BarelogException error) when (error.Kind == BarelogErrorKind.Protocol)
            {
                continue;
            }

            accepted++;
            var first = range.NextOffset - range.Records.Count;
            var isConsecutive = range.Records.Select((record, index) => record.Offset - index).All(offset => offset == first);
            var size = 16 + range.Records.Sum(record => 12 + record.Data.Length);
            Assert.True(first >= 0 && range.EndOffset >= 0 && isConsecutive && size == body.Length, Convert.ToHexString(body));
        }

        Assert.True(accepted is > 0 and < Rounds);
    }

    public static void APolicyBeyondThisClientCanBeReadButNotSet()
    {
        var json = $$"""{"max_age_ms": {{ulong.MaxValue}}, "max_bytes": {{ulong.MaxValue}}, "compression": "later"}""";

        var policy = Json.Read(Encoding.UTF8.GetBytes(json), PolicyCodec.Decode);

        Assert.Equal(new() { MaxAge = TimeSpan.MaxValue, MaxBytes = long.MaxValue, Compression = Compression.Other }, policy);
        Assert.Throws<ArgumentException>(() => PolicyCodec.Encode(policy));
    }

    public static void AnAgeIsRoundedUp() => Assert.Equal(
        """{"max_age_ms":1,"max_bytes":null,"compression":"none"}""", PolicyCodec.Encode(new() { MaxAge = TimeSpan.FromTicks(1) }).ToJsonString());
}
