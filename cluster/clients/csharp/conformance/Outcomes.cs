using System.Text.Json;
using System.Text.Json.Serialization;
using Barelog.Client;

namespace Barelog.Adapter;

/// <summary>Writes outcomes as the suite reads them.</summary>
internal static class Outcomes
{
    private static readonly JsonSerializerOptions s_json = new()
    {
        PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
        Converters = { new JsonStringEnumConverter(JsonNamingPolicy.SnakeCaseLower) },
    };

    public static byte[] Success(long id, object? ok) => Line(new { id, ok });

    public static byte[] Failure(long id, Exception error) => Line(new { id, error = Describe(error) });

    public static object Show(StoredRecord record) =>
        new { record.Offset, Time = (record.Time - DateTimeOffset.UnixEpoch).Ticks / TimeSpan.TicksPerMicrosecond, record.Data };

    public static object Show(FetchResult range) => new { Records = range.Records.Select(Show), range.NextOffset, range.EndOffset };

    public static object Show(PartitionDetails details) => new
    {
        details.Id,
        details.FirstOffset,
        details.NextOffset,
        details.Positions,
        Policy = new { MaxAgeMs = details.Policy.MaxAge?.Ticks / TimeSpan.TicksPerMillisecond, details.Policy.MaxBytes, details.Policy.Compression },
    };

    /// <summary>Waits for a call that has nothing to return.</summary>
    public static async Task<object?> Nothing(Task call)
    {
        await call;
        return null;
    }

    private static object Describe(Exception error) => error switch
    {
        BarelogException it => new { it.Kind, Unknown = it.IsOutcomeUnknown, it.Message, it.NextOffset, it.FirstOffset, it.Position, it.LostUntil },
        OperationCanceledException => new { Kind = "cancelled", Unknown = error is WriteCanceledException { IsOutcomeUnknown: true }, error.Message },
        ArgumentException or InvalidOperationException => new { Kind = "invalid", Unknown = false, error.Message },
        _ => new { Kind = "bug", Unknown = true, Message = error.ToString() },
    };

    private static byte[] Line<T>(T outcome)
    {
        var line = JsonSerializer.SerializeToUtf8Bytes(outcome, s_json);
        Array.Resize(ref line, line.Length + 1);
        line[^1] = (byte)'\n';
        return line;
    }
}
