using System.Text.Json;

namespace Barelog.Client.Wire;

/// <summary>The body of a server's error.</summary>
internal sealed record Refusal(BarelogException Error, bool IsNotStored, string? PrimaryAddress)
{
    /// <summary>Gives <see langword="null"/> for a body that is not barelog's.</summary>
    public static Refusal? TryParse(ReadOnlyMemory<byte> body)
    {
        try
        {
            return Json.Read(body, Read);
        }
        catch (Exception error) when (Json.IsMalformed(error))
        {
            return null;
        }
    }

    private static Refusal Read(JsonElement json)
    {
        var code = json.Field("code").Text();
        var kind = KindOf(code);
        var next = json.Optional("next_offset")?.GetInt64();
        var error = new BarelogException(kind, json.Optional("message")?.Text() ?? code)
        {
            NextOffset = kind is BarelogErrorKind.Damaged ? null : next,
            LostUntil = kind is BarelogErrorKind.Damaged ? next : null,
            FirstOffset = json.Optional("first_offset")?.GetInt64(),
            Position = json.Optional("position")?.GetInt64(),
        };
        return new(error, json.Field("outcome").Text() == "not_stored", json.Optional("primary_address")?.Text());
    }

    private static BarelogErrorKind KindOf(string code) => code switch
    {
        "not_primary" or "unavailable" or "too_slow" => BarelogErrorKind.Unavailable,
        "busy" => BarelogErrorKind.Busy,
        "no_answer" => BarelogErrorKind.NoAnswer,
        "session_gone" => BarelogErrorKind.SessionGone,
        "wrong_offset" => BarelogErrorKind.WrongOffset,
        "wrong_position" => BarelogErrorKind.WrongPosition,
        "wrong_partition" => BarelogErrorKind.WrongPartition,
        "out_of_range" => BarelogErrorKind.OutOfRange,
        "trimmed" => BarelogErrorKind.Trimmed,
        "no_partition" => BarelogErrorKind.NoPartition,
        "no_record" => BarelogErrorKind.NoRecord,
        "no_position" => BarelogErrorKind.NoPosition,
        "conflict" => BarelogErrorKind.Conflict,
        "full" => BarelogErrorKind.Full,
        "too_large" => BarelogErrorKind.TooLarge,
        "damaged" => BarelogErrorKind.Damaged,
        "bad_request" => BarelogErrorKind.Invalid,
        "unauthorized" or "forbidden" => BarelogErrorKind.Unauthorized,
        _ => BarelogErrorKind.Other,
    };
}
