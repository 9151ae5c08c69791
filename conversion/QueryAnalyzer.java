import io.anserini.analysis.AnalyzerUtils;
import io.anserini.analysis.DefaultEnglishAnalyzer;
import io.anserini.search.SimpleSearcher;
import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.CharArraySet;
import org.apache.lucene.util.BytesRef;

/**
 * Analyses queries in bulk for gpusparse_pyserini/_analysis/queries.py.
 *
 * <p>It is a searcher with no index, since only a searcher knows Anserini's analyzer for a language.
 */
public final class QueryAnalyzer extends SimpleSearcher {
  // Neither byte occurs in UTF-8.
  private static final int END_OF_TERM = 0xFE;
  private static final int END_OF_TEXT = 0xFF;

  /** Anserini's default analyzer, with other stop words unless they are null. It ignores an unknown stemmer. */
  public Analyzer english(String stemmer, String[] stopwords) {
    return stopwords == null
        ? DefaultEnglishAnalyzer.newStemmingInstance(stemmer)
        : DefaultEnglishAnalyzer.newStemmingInstance(stemmer, new CharArraySet(Arrays.asList(stopwords), false));
  }

  /** The analyzer for a language's code, or null if Anserini has none. */
  public Analyzer forLanguage(String language) {
    SimpleSearcher searcher = new QueryAnalyzer();
    searcher.set_language(language);
    return searcher.get_analyzer();
  }

  /** The terms of one text after another, in the UTF-8 that Lucene would look up. */
  public byte[] analyze(Analyzer analyzer, String[] texts) {
    ByteArrayOutputStream terms = new ByteArrayOutputStream();
    for (String text : texts) {
      for (String term : AnalyzerUtils.analyze(analyzer, text)) {
        BytesRef bytes = new BytesRef(term);
        terms.write(bytes.bytes, bytes.offset, bytes.length);
        terms.write(END_OF_TERM);
      }
      terms.write(END_OF_TEXT);
    }
    return terms.toByteArray();
  }
}
