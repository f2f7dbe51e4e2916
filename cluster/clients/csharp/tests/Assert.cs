using System.Runtime.CompilerServices;

namespace Barelog.Tests;

internal static class Assert
{
    public static void True(bool condition, [CallerArgumentExpression(nameof(condition))] string text = "")
    {
        if (!condition)
        {
            throw new AssertionException($"Not true: {text}");
        }
    }

    public static void Equal<T>(T expected, T actual) =>
        True(EqualityComparer<T>.Default.Equals(expected, actual), $"{actual} is {expected}");

    public static void Sequence<T>(T[] expected, IEnumerable<T> actual) => Equal(string.Join(", ", expected), string.Join(", ", actual));

    public static T Throws<T>(Action action)
        where T : Exception
    {
        try
        {
            action();
        }
        catch (T error)
        {
            return error;
        }

        throw new AssertionException($"No {typeof(T).Name} was thrown.");
    }

    public static async Task<T> ThrowsAsync<T>(Func<Task> action)
        where T : Exception
    {
        try
        {
            await action();
        }
        catch (T error)
        {
            return error;
        }

        throw new AssertionException($"No {typeof(T).Name} was thrown.");
    }

    private sealed class AssertionException(string message) : Exception(message);
}
